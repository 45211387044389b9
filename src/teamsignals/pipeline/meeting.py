"""From a meeting's rows to its evidence: kept time, clocks, each sensor, names, and the merger.

Data flows one way, and each step returns a value. `measure.tables` takes it from there. The
modules for devices, video and sound are imported only when needed, as each takes up to a second.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import Spans, intersect, joined, union
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.study import Kind, Meeting, Member, Source
from teamsignals.core.text import clock_time
from teamsignals.pipeline.trimming import recorded_time, trim, without_passers_by
from teamsignals.sensing.align import resolve
from teamsignals.sensing.annotations import overruns, place_annotations, read_files
from teamsignals.sensing.job import Job, KeptTime
from teamsignals.sensing.names import Links, having_met, named_in, rename_video, stray_names
from teamsignals.sensing.placing import meeting_span
from teamsignals.sensing.transcripts import with_speakers


@dataclass(frozen=True)
class Gathered:
    """Each sensor's evidence, which is empty if the meeting has none. Earlier ones keep a name."""

    annotations: Evidence = field(default_factory=Evidence)
    devices: Evidence = field(default_factory=Evidence)
    video: Evidence = field(default_factory=Evidence)
    sound: Evidence = field(default_factory=Evidence)

    def __iter__(self) -> Iterator[Evidence]:
        return iter((self.annotations, self.devices, self.video, self.sound))


def gather(meeting: Meeting, job: Job) -> tuple[Meeting, Evidence]:
    """Read all of a meeting's recordings.

    Returns
    -------
    meeting
        With its rows as resolved: each has its clock, and there is one for each person found.
    evidence
        On the meeting's clock and under its people's names, without guests or excluded time.
    """
    # Clocks are settled on all of the time, as a clap may come before the start.
    meeting, notes = resolve.resolve(meeting, job)
    job = replace(job, kept=KeptTime.of(meeting))
    gathered = _gather_files(meeting, job)
    if meeting.of_kind("audio", "video"):
        gathered, link_notes = _gather_media(meeting, job, gathered)
        notes += link_notes
    else:
        gathered = replace(gathered, video=_gather_video(having_met(meeting, gathered), job))
    return merge(meeting, gathered, notes)


def merge(
    meeting: Meeting, gathered: Gathered, notes: Iterable[Note] = ()
) -> tuple[Meeting, Evidence]:
    """Make one evidence of all sensors', with only the time and people meant. It reads no file."""
    meeting = having_met(meeting, gathered)
    media = [(part.start, part.end) for part in (gathered.video, gathered.sound)]
    recorded = recorded_time(media, gathered.annotations, [gathered.devices])
    start, end = meeting_span(meeting, recorded)
    _check_span(meeting, gathered, start, end)

    # Words get their speakers first, so that a guest's go with the guest.
    turns = (
        joined(gathered.annotations.turns, gathered.sound.turns) or gathered.annotations.captions
    )
    transcripts = with_speakers(gathered.annotations.transcripts, turns)
    gathered = replace(gathered, annotations=replace(gathered.annotations, transcripts=transcripts))
    evidence = _joined(meeting, _trimmed(meeting, gathered, union([start, end])))
    notes = [
        *notes,
        *overruns(meeting, gathered.annotations, recorded[1]),
        *(Note("Names", text, urgent=True) for text in stray_names(meeting, gathered)),
        *evidence.notes,
        *_left_out_notes(meeting, end),
    ]
    _check_size(meeting, evidence)
    rows = (replace(row, known_as=(row.person,)) if row.person else row for row in evidence.sources)
    evidence = replace(evidence, start=start, end=end, notes=notes)
    return replace(meeting, sources=tuple(rows)), evidence


def _gather_files(meeting: Meeting, job: Job) -> Gathered:
    """Gather the annotations and the devices, whose files name their people."""
    files = read_files(meeting, job.settings)
    annotations, devices = place_annotations(meeting, files), Evidence()
    if meeting.of_kind("acceleration", "series"):
        from teamsignals.sensing.devices.gather import gather as gather_devices

        devices = gather_devices(having_met(meeting, [annotations]), job)
    annotations, (devices,) = without_passers_by(meeting, files, annotations, [devices])
    return Gathered(annotations, devices)


def _gather_media(meeting: Meeting, job: Job, files: Gathered) -> tuple[Gathered, list[Note]]:
    """Add video and sound to the evidence of the `files`, and link their labels to names."""
    from teamsignals.sensing.audio.gather import (
        find_speech,
        refine_speech,
        rename_sound,
        sound_evidence,
    )
    from teamsignals.sensing.linking import names

    # Voices and faces are matched with the annotations of kept time only.
    annotations = trim(files.annotations, lambda kinds, person: job.kept.spans())
    meeting = having_met(meeting, files)
    video = _gather_video(meeting, job)
    seated = having_met(meeting, [video])
    sound = find_speech(seated, job, annotations.turns)

    turns = sound_evidence(sound, signals=False)
    faces = names.sample_faces(annotations, video, turns, sound.channels, job)
    if faces.sample.seats or annotations.captions:
        sound = refine_speech(sound, partial(names.refine_voices, faces, annotations))
        turns = sound_evidence(sound, signals=False)
    if links := names.find_links(having_met(seated, [turns]), annotations, video, turns, faces):
        video = _link_video(meeting, job, video, links)
        sound = rename_sound(sound, links, having_met(meeting, [video]))

    heard, notes = names.conclude(links, annotations, sound_evidence(sound), faces)
    return replace(files, video=video, sound=heard), notes


def _gather_video(meeting: Meeting, job: Job) -> Evidence:
    if not meeting.of_kind("video", "pose"):
        return Evidence()
    from teamsignals.sensing.video.gather import gather as gather_video

    return gather_video(meeting, job)


def _link_video(meeting: Meeting, job: Job, video: Evidence, links: Links) -> Evidence:
    """Rename the seats. If one has turned out to be left out, derive the signals anew.

    A guest must not count in the others' distances, nor excluded time in a person's usual posture,
    and no renaming undoes that. The frames' records come from the cache.
    """
    left_out = {*meeting.guests, *(row.person for row in meeting.exclusions)}
    if not any(links.get(seat) in left_out for seat in named_in(video)):
        return rename_video(video, links)
    aliases = (Member(person, aliases=(label,)) for label, person in links.items())
    named = replace(meeting, members=(*aliases, *meeting.members))
    return _gather_video(named, replace(job, advance=lambda kind, seconds: None))


def _check_span(meeting: Meeting, gathered: Gathered, start: float, end: float) -> None:
    recorded = [part for part in gathered if part.end > part.start]
    if not any(part.start < end and part.end > start for part in recorded):
        raise InputError(
            f"Nothing that was recorded of {meeting.name} falls between its start, "
            f"{clock_time(start)}, and its end, {clock_time(end)}. Check the offsets in "
            "recordings.csv, and start and end in meetings.csv."
        )


def _trimmed(meeting: Meeting, gathered: Gathered, span: Spans) -> Gathered:
    """Take out guests, excluded time, and time outside the `span`.

    An exclusion removes a signal if it is of a kind that the signal's description lists, or of
    the kind of recording that the signal was found in.
    """
    time = KeptTime.of(meeting)
    filmed = {row.person for row in gathered.video.sources if row.kind == "video"}
    sound_kinds: set[Kind] = {"audio"}
    if meeting.of_kind("video"):
        from teamsignals.sensing.audio.voice_names import microphone_rows

        sound_kinds |= {row.kind for row in microphone_rows(meeting)}

    def kept(kinds: tuple[Kind, ...], person: str) -> Spans | None:
        if person in meeting.guests:
            return None
        return intersect(span, time.spans(*kinds, person=person))

    def kept_of_video(kinds: tuple[Kind, ...], person: str) -> Spans | None:
        return kept((*kinds, "video") if person in filmed else kinds, person)

    return Gathered(
        trim(gathered.annotations, kept),
        trim(gathered.devices, kept),
        trim(gathered.video, kept_of_video),
        trim(gathered.sound, lambda kinds, person: kept((*kinds, *sound_kinds), person)),
    )


def _joined(meeting: Meeting, gathered: Gathered) -> Evidence:
    """Put all sensors' evidence into one."""
    whole = Evidence(
        sources=_resolved_rows(meeting, gathered),
        turns=joined(gathered.annotations.turns, gathered.sound.turns),
        count_in_doubt=gathered.sound.count_in_doubt,
        captions=gathered.annotations.captions,
        transcripts=gathered.annotations.transcripts,
        codes=gathered.annotations.codes,
        pose=gathered.video.pose,
        views=gathered.video.views,
    )
    for part in gathered:
        whole.notes += part.notes
        for signal_type, data in replace(part, turns=None).described():
            name = signal_type.name
            # Two signals of one name are in different units, so they are kept apart.
            while signal_type.form != "samples" and (name in whole.signals or name in whole.events):
                text = f"The study brings its own {name}, so the one measured is {name}_2."
                whole.notes.append(Note(name, text))
                name += "_2"
            whole.add(signal_type.renamed(name), data)
    return whole


def _resolved_rows(meeting: Meeting, gathered: Gathered) -> list[Source]:
    """List the rows in the study's order, as that decides whose clock and whose codes count."""
    rows = [row for part in gathered for row in part.sources]
    resolved = {(row.kind, row.path) for row in rows}
    rows += [row for row in meeting.sources if (row.kind, row.path) not in resolved]
    order: dict[object, int] = {}
    for position, row in enumerate(meeting.sources):
        order.setdefault((row.kind, row.path), position)
    return sorted(rows, key=lambda row: order.get((row.kind, row.path), len(meeting.sources)))


def _left_out_notes(meeting: Meeting, end: float) -> Iterator[Note]:
    if meeting.guests:
        yield Note(
            "Guests",
            f"members.csv leaves out {listing(meeting.guests)}. Their speech counts as no one's, "
            "and not as silence.",
        )
    for row in meeting.exclusions:
        if row.start < end:
            kind = f" of {row.kind}" if row.kind else ""
            person = f" for {row.person}" if row.person else ""
            stretch = f"{clock_time(row.start)} to {clock_time(min(row.end, end))}"
            yield Note("Excluded", f"exclude.csv leaves out {stretch}{kind}{person}.")


def _check_size(meeting: Meeting, evidence: Evidence) -> None:
    if len(people := named_in(evidence)) > MAX_PEOPLE:
        raise InputError(
            f"{meeting.name} has {len(people)} people ({listing(people)}), over the limit of "
            f"{MAX_PEOPLE}. If some are one person, list their aliases in members.csv."
        )
