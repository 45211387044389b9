"""Link a seat, a voice and a name into one person, where faces or captions show it.

A link only ever replaces a label, such as P1 or Voice 2, and never a name that the user gave.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN, Spans, joined
from teamsignals.core.study import Meeting, Source
from teamsignals.sensing.audio.channels import Channels
from teamsignals.sensing.audio.diarization import label_voices
from teamsignals.sensing.job import Job, KeptTime
from teamsignals.sensing.linking.assignment import Voices, seat_owners, seat_voices
from teamsignals.sensing.linking.captions import caption_hints, match_speakers
from teamsignals.sensing.linking.matching import MIN_FRAMES, same_mouth
from teamsignals.sensing.linking.sample import Sample, Window, assemble, read_windows
from teamsignals.sensing.linking.scorers import Scorer, installed_scorer
from teamsignals.sensing.names import Links, named_in, rename_keys, rename_rows, spans_by_person
from teamsignals.sensing.video.faces import FACE_RATE

# Shares of the sample in which a seat's face is seen; by convention.
_MIN_READABLE_SHARE = 0.1  # for it to be of any use
_MIN_WATCHED_SHARE = 0.8  # for it to show that its person kept silent
# A log Bayes factor, by convention. It is high, as two people may laugh together.
_SAME_PERSON = float(np.log(1e6))


class Faces(NamedTuple):
    """The seats' faces during a sample of the speech.

    `duplicates` are seats that show someone whom another camera shows too. The sample has those
    under that other seat's name.
    """

    sample: Sample
    duplicates: Links

    @classmethod
    def of(
        cls,
        windows: Sequence[Window],
        rows: Sequence[Source],
        scorer: Scorer,
        kept: KeptTime,
        labels: Collection[str] = (),
    ) -> "Faces":
        """Give the windows' faces to the people of video `rows`, some of whom have `labels`."""
        sample = assemble(windows, rows, scorer.trust, kept)
        duplicates = _duplicate_seats(sample, rows, labels)
        if duplicates:
            sample = assemble(windows, rename_rows(rows, duplicates), scorer.trust, kept)
        return cls(sample, duplicates)

    def seen(self, links: Links) -> dict[str, float]:
        """Measure the share of the sample in which each face is seen, under its linked name."""
        shares = np.isfinite(self.sample.speaking).sum(axis=1) / max(len(self.sample.time), 1)
        return rename_keys(dict(zip(self.sample.seats, shares.tolist(), strict=True)), links, sum)


def sample_faces(
    annotations: Evidence, video: Evidence, sound: Evidence, channels: Channels, job: Job
) -> Faces:
    """Score the faces during a sample of the speech, unless every seat's speech is known."""
    speech = _speech(annotations, sound)
    rows = [row for row in video.sources if row.kind == "video" and row.box]
    diarised = any(row.voice for row in sound.sources) and not annotations.turns
    scorer, windows = installed_scorer(), []
    if channels.clearest and any(diarised or row.person not in speech for row in rows):
        windows = read_windows(speech, rows, channels, scorer, job)
    else:
        rows = []
    return Faces.of(windows, rows, scorer, job.kept, video.labels)


def refine_voices(
    faces: Faces, annotations: Evidence, diarise: Callable[[Voices], Voices]
) -> dict[str, Spans]:
    """Diarise a room's microphone with what captions and faces show, and name voices by seat.

    `diarise` takes speech that is surely each speaker's, which may be none. The voices are in the
    order in which they are first heard, and one with no seat is `Voice N` by its place in that.
    """
    voices = _numbered(diarise({}))
    if hints := caption_hints(voices, spans_by_person(annotations.captions)):
        voices = _numbered(diarise(hints))
    seated = seat_voices(faces.sample, voices, lambda hints: _numbered(diarise(hints)))
    return _numbered(seated, faces.sample.seats)


def find_links(
    meeting: Meeting, annotations: Evidence, video: Evidence, sound: Evidence, faces: Faces
) -> Links:
    """Find the person whom each label is, first by faces and then by captions."""
    used = {row.person for row in meeting.members} | {row.person for row in meeting.exclusions}
    used |= set(named_in(replace(annotations, captions=None)))
    replaceable = set(meeting.labels) - used
    rows, speech = [*video.sources, *sound.sources], _speech(annotations, sound)

    links: Links = {seat: main for seat, main in faces.duplicates.items() if seat in replaceable}
    owners = _face_matches(meeting, rows, faces.sample, speech)
    # A microphone that is called after its file says more than a seat's number does.
    numbered = set(meeting.labels) - {r.person for r in rows if r.person == f"Mic {r.path.stem}"}
    seats_to_people = {seat: person for seat, person in owners.items() if person not in numbered}
    microphones_to_seats = {person: seat for seat, person in owners.items() if person in numbered}
    links = _extended(links, seats_to_people, replaceable, rows)
    links = _extended(links, microphones_to_seats, replaceable, rows)

    captions = spans_by_person(annotations.captions)
    speech = {links.get(person, person): spans for person, spans in speech.items()}
    uncaptioned = {person: spans for person, spans in speech.items() if person not in captions}
    return _extended(links, match_speakers(uncaptioned, captions), replaceable, rows)


def conclude(
    links: Links, annotations: Evidence, sound: Evidence, faces: Faces
) -> tuple[Evidence, list[Note]]:
    """Add to the linked `sound` the seats that kept silent, and write the notes on linking."""
    seen = faces.seen(links)
    notes = list(_link_notes(links, annotations, sound, seen))
    return sound if annotations.turns else _with_silent_seats(sound, seen), notes


def _link_notes(
    links: Links, annotations: Evidence, sound: Evidence, seen: Mapping[str, float]
) -> Iterator[Note]:
    """Say what was linked, and which seats have no voice."""
    if links:
        pairs = listing(f"{label} is {person}" for label, person in links.items())
        text = f"Faces or captions show that {pairs}. If not, correct the names in recordings.csv."
        yield Note("Speakers", text)
    speech = _speech(annotations, sound)
    if not any(map(len, speech.values())):
        return
    voiceless = [seat for seat in seen if seat not in speech]
    unreadable = [seat for seat in voiceless if seen[seat] < _MIN_READABLE_SHARE]
    remedy = "To match one, give the seat and the voice the same name in recordings.csv."
    if unreadable:
        text = (
            f"The lips of {listing(unreadable)} could not be followed, as the face is too small, "
            f"turned away or hidden, so they have no voice. {remedy}"
        )
        yield Note("Speakers", text, urgent=True)
    if unmatched := [seat for seat in voiceless if seat not in unreadable]:
        # Speech that has no seat may be theirs, however still their lips seemed.
        unseated = any(len(spans) for name, spans in speech.items() if name not in seen)
        doubt = "so how much they spoke is unknown" if unseated else "who may have said nothing"
        text = f"No voice could be matched to the lips of {listing(unmatched)}, {doubt}. {remedy}"
        yield Note("Speakers", text)


def _with_silent_seats(sound: Evidence, seen: Mapping[str, float]) -> Evidence:
    """Count as silent those whose face is `seen` and has no voice, if every voice has a seat."""
    voices = {row.person for row in sound.sources if row.voice}
    if not (sound.turns and UNKNOWN in sound.turns.observed and voices and voices <= seen.keys()):
        return sound
    watched = [seat for seat, share in seen.items() if share >= _MIN_WATCHED_SHARE]
    observed = {**dict.fromkeys(watched, sound.turns.observed[UNKNOWN]), **sound.turns.observed}
    return replace(sound, turns=replace(sound.turns, observed=observed))


def _speech(annotations: Evidence, sound: Evidence) -> dict[str, Spans]:
    return spans_by_person(joined(annotations.turns, sound.turns))


def _numbered(voices: Voices, named: Collection[str] = ()) -> dict[str, Spans]:
    """Order voices by their first phrase, and label by place all but the `named` ones."""
    heard = sorted(
        (spans[np.argmax(np.diff(spans) * FACE_RATE >= MIN_FRAMES), 0], name)
        for name, spans in voices.items()
        if name and len(spans)
    )
    in_order = [(name, voices[name]) for _, name in heard]
    return label_voices(in_order, named) | {UNKNOWN: voices[UNKNOWN]}


def _duplicate_seats(sample: Sample, rows: Sequence[Source], labels: Collection[str]) -> Links:
    """Find the seats whose lips are those of a seat in another camera. A given name prevails."""
    cameras = {seat: {row.path for row in rows if row.person == seat} for seat in sample.seats}
    lips = dict(zip(sample.seats, sample.lips, strict=True))
    duplicates: dict[str, str] = {}
    for main, seat in combinations(sorted(sample.seats, key=labels.__contains__), 2):
        apart = cameras[main].isdisjoint(cameras[seat]) and not {main, seat} & duplicates.keys()
        if apart and same_mouth(lips[main], lips[seat]) >= _SAME_PERSON:
            duplicates[seat] = main
            cameras[main] |= cameras[seat]
    return duplicates


def _face_matches(
    meeting: Meeting, rows: Sequence[Source], sample: Sample, speech: Voices
) -> dict[str, str]:
    """Match the seats that have no speech with the speakers who have no seat."""
    # Diarised voices have already been compared with faces, and a typed name is the user's word.
    settled = {row.person for row in rows if row.voice and row.person in meeting.labels}
    if any(row.person for row in meeting.of_kind("video")):
        settled |= {row.person for row in meeting.sources if row.voice}
    unseated = speech.keys() - {*sample.seats, *settled, UNKNOWN}
    if not (unseated and set(sample.seats) - speech.keys()):
        return {}
    return seat_owners(sample, speech, settled)


def _extended(
    links: Links, proposed: Links, replaceable: set[str], rows: Sequence[Source]
) -> Links:
    """Add the `proposed` links of `replaceable` labels that put nobody in two places at once."""
    rows = rename_rows(rows, links)
    proposed = {label: person for label, person in proposed.items() if label in replaceable}
    for label, person in proposed.items():
        same = {person, *(other for other in proposed if proposed[other] == person)} - {label}
        if not _simultaneous(rows, label, same):
            links = {old: person if new == label else new for old, new in links.items()}
            links = {**links, label: person}
    return links


def _simultaneous(rows: Sequence[Source], person: str, others: set[str]) -> bool:
    """Tell whether `person` has a seat or a microphone while one of the `others` has one too."""
    places = [row for row in rows if row.voice is None]
    pairs = product(
        (row for row in places if row.person == person),
        (row for row in places if row.person in others),
    )
    return any(a.kind == b.kind and a.start < b.end and b.start < a.end for a, b in pairs)
