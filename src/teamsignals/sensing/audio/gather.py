"""A meeting's sound as evidence, in three stages that each return a value.

1. Channels: which carry a signal (`channels.open_channels`).
2. Speech by person: from headsets, or from a room's microphone (`find_speech`).
3. Turns, and a signal from each of `EXTRACTORS` (`sound_evidence`).

Names may be linked between the last two (`refine_speech`, `rename_sound`). A live session enters at
`room_evidence`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import (
    UNATTRIBUTED,
    UNKNOWN,
    Intervals,
    Spans,
    duration,
    intersect,
    others,
    union,
    union_of,
    without,
)
from teamsignals.core.samples import Series
from teamsignals.core.settings import Speech
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import natural_order
from teamsignals.sensing.audio.call_sides import voices_on_sides
from teamsignals.sensing.audio.channels import (
    Channels,
    find_wearers,
    open_channels,
    rename_microphones,
)
from teamsignals.sensing.audio.extractors import SoundExtractor, Voice
from teamsignals.sensing.audio.headsets import (
    LONG_GAP,
    headset_speech,
    indistinct_note,
    unworn_speech,
)
from teamsignals.sensing.audio.levels import FRAME_RATE, silence_dead_stretches, smoothed
from teamsignals.sensing.audio.passes import Microphone
from teamsignals.sensing.audio.prosody import PROSODY_EXTRACTOR
from teamsignals.sensing.audio.room import (
    Refiner,
    annotated_speech,
    diarised_speech,
    frames_within,
    given_speakers,
    lone_voice_to_wearer,
)
from teamsignals.sensing.audio.speech_activity import SpeechByPerson
from teamsignals.sensing.audio.utterances import Utterances
from teamsignals.sensing.audio.voice_names import voice_rows
from teamsignals.sensing.job import Job
from teamsignals.sensing.names import Links, rename_rows, spans_by_person
from teamsignals.sensing.placing import row_spans

# Every per-person signal from sound. Register a new one here.
EXTRACTORS: list[SoundExtractor] = [PROSODY_EXTRACTOR]

# From an extractor and spans by person to its features. A room's are under `UNKNOWN`.
_Measure: TypeAlias = Callable[[SoundExtractor, Mapping[str, Spans]], Mapping[str, Series]]


class _Detection(NamedTuple):
    """The `speech` found in some `microphones`, with the `sources` and `notes` of that choice."""

    speech: SpeechByPerson
    microphones: list[Microphone]
    sources: list[Source]
    notes: list[Note]


class _Unworn(NamedTuple):
    """The speech of people who have no microphone."""

    speech: Spans
    note: Note


@dataclass(frozen=True)
class Sound:
    """The result of the first two stages. `detection` is None if no channel carries a signal."""

    meeting: Meeting
    job: Job
    given: Intervals | None
    channels: Channels
    detection: _Detection | None = None
    unworn: _Unworn | None = None


def gather(meeting: Meeting, job: Job, given: Intervals | None) -> Evidence:
    """Run all three stages on a meeting whose names need no linking."""
    return sound_evidence(find_speech(meeting, job, given))


def find_speech(meeting: Meeting, job: Job, given: Intervals | None) -> Sound:
    """Find who speaks when in the `audio` rows or, where there are none, in the videos' sound.

    Parameters
    ----------
    given
        Annotated turns. Their people keep them, and speech is detected for the others only.
    """
    sound = Sound(meeting, job, given, open_channels(meeting, job))
    if not any(sound.channels.usable):
        return sound
    detection = _from_headsets(sound) or _from_room(sound, None)
    return replace(sound, detection=detection, unworn=_find_unworn(sound, detection.speech))


def refine_speech(sound: Sound, refiner: Refiner) -> Sound:
    """Diarise a room's microphone again, with what faces and captions show."""
    found = sound.detection
    if not (found and found.speech.diarised) or any(each.person for each in found.microphones):
        return sound
    detection = _from_room(sound, refiner)
    return replace(sound, detection=detection, unworn=_find_unworn(sound, detection.speech))


def rename_sound(sound: Sound, links: Links, meeting: Meeting) -> Sound:
    """Put each linked label's speech under its person's name. `meeting` has the new names."""
    if not sound.detection:
        return sound
    speech, microphones, sources, notes = sound.detection
    speech = speech.renamed(links)
    microphones, sources = rename_microphones(microphones, links), rename_rows(sources, links)
    sound = replace(sound, meeting=meeting, channels=sound.channels.renamed(links))
    # A seat that has turned out to be a wearer's no longer suggests someone without a microphone.
    unworn = _find_unworn(sound, speech)
    return replace(sound, detection=_Detection(speech, microphones, sources, notes), unworn=unworn)


def sound_evidence(sound: Sound, *, signals: bool = True) -> Evidence:
    """Make turns of the speech and, with `signals`, run the extractors on it."""
    channels = sound.channels
    if not sound.detection:
        evidence = _without_sound(sound)
    else:
        speech, microphones, sources, notes = sound.detection
        notes = [*channels.notes, *notes, *_indistinct_notes(sound, sound.detection)]
        if sound.unworn:
            speech = _with_unworn(speech, sound.unworn)
        wearers = [row.person for row in channels.rows if row.person]
        measure = partial(channels.reader.features, microphones) if signals else None
        evidence = _evidence(speech, wearers, sound.given, sound.job.settings.speech, measure)
        evidence.start, evidence.end = _extent(channels)
        evidence.sources = [*sources, *(speech.voice_rows or voice_rows(sound.meeting))]
        evidence.notes[:0] = notes
    if signals:
        channels.reader.finish()
    return replace(evidence, notes=list(dict.fromkeys(evidence.notes)))


def room_evidence(
    row: Source,
    level: FloatArray,
    utterances: Utterances,
    settings: Speech,
    refiner: Refiner | None = None,
    features: Mapping[str, FloatArray] | None = None,
) -> Evidence:
    """Run the last two stages on one room microphone that was measured as its sound came.

    Parameters
    ----------
    level : array of shape (frames,)
        From `measure_levels`.
    utterances
        From `embed_utterances`, in the row's time.
    features
        From `frame_features`, for every frame.
    """

    def measure(extractor: SoundExtractor, _: Mapping[str, Spans]) -> dict[str, Series]:
        values = (features or {})[extractor.signal_type.name]
        return {UNKNOWN: Series(row.clock.to_meeting(np.arange(len(values)) / FRAME_RATE), values)}

    microphone = Microphone(row, 0, silence_dead_stretches(smoothed(level)))
    meeting = Meeting("", "", (row,))
    speech = diarised_speech([microphone], utterances.on(row.clock), meeting, settings, refiner)
    return replace(_evidence(speech, [], None, settings, measure), sources=speech.voice_rows)


def frame_features(excerpt: FloatArray) -> dict[str, FloatArray]:
    """Measure each extractor's features, by signal name, for sound that will not be kept."""
    return {each.signal_type.name: each.measure(excerpt) for each in EXTRACTORS if each.features}


def _from_headsets(sound: Sound) -> _Detection | None:
    """Use personal microphones, if the rows or the levels show any that tell people apart."""
    channels, given = sound.channels, spans_by_person(sound.given)
    named = [microphone for microphone in channels.clearest if microphone.person]
    worn, notes = find_wearers(channels, given)
    labels = [microphone.person for microphone in worn if microphone.person not in given]
    worn = [microphone.of(sound.meeting.person(microphone.person)) for microphone in worn]
    if worn and (result := headset_speech([*named, *worn], given, channels.reader)):
        # Levels alone would take a microphone that is only ever knocked for a second speaker's.
        speakers = result.distinct & {microphone.person for microphone in worn}
        if any(given) or len(speakers) > 1:
            speech = replace(result.speech, labels=labels)
            if not (named or given) and len({each.source.path for each in worn}) == 1:
                meeting = sound.meeting
                count = given_speakers(meeting, sound.job.settings.speech)
                if call := voices_on_sides(worn, speech, meeting, count, channels.reader):
                    return _Detection(*call, _audio_rows(channels), notes)
            return _Detection(speech, [*named, *worn], _audio_rows(channels, worn), notes)
    room = [microphone for microphone in channels.clearest if not microphone.person]
    if named and (result := headset_speech(named, given, channels.reader, room)):
        return _Detection(result.speech, named, _audio_rows(channels), [])
    return None


def _from_room(sound: Sound, refiner: Refiner | None) -> _Detection:
    """Use all microphones as one for the room, those that nobody wears first."""
    channels, given = sound.channels, spans_by_person(sound.given)
    microphones = sorted(channels.clearest, key=lambda microphone: bool(microphone.person))
    if given:
        speech = annotated_speech(microphones, given, channels.reader)
    else:
        utterances, settings = channels.reader.utterances(microphones), sound.job.settings.speech
        speech = diarised_speech(microphones, utterances, sound.meeting, settings, refiner)
        wearers = {microphone.person for microphone in microphones}
        if len(wearers) == 1 and UNKNOWN not in wearers:
            speech = lone_voice_to_wearer(speech, microphones)
    shared = [microphone.of(UNKNOWN) for microphone in microphones]
    return _Detection(speech, shared, _audio_rows(channels), [])


def _audio_rows(channels: Channels, worn: Sequence[Microphone] = ()) -> list[Source]:
    """List the microphones' rows, with one for each wearer in place of their file's unnamed."""
    paths = {microphone.source.path for microphone in worn}
    rows = [row for row in channels.rows if row.kind == "audio" and not row.voice]
    rows = [row for row in rows if row.person or row.path not in paths]
    return [*rows, *(microphone.source for microphone in worn)]


def _find_unworn(sound: Sound, wearers: SpeechByPerson) -> _Unworn | None:
    """Find the speech of people with no microphone, which would otherwise pass for silence."""
    meeting, channels, given = sound.meeting, sound.channels, spans_by_person(sound.given)
    observed = {*wearers.observed, *given}
    if UNKNOWN in observed or wearers.observed.keys() <= given.keys():
        return None
    everyone = {row.person for row in channels.rows if row.person}
    everyone |= {*meeting.met, *(member.person for member in meeting.members)}
    # A seat or a channel that has no name yet may be anyone's.
    labels = set(meeting.with_labels(wearers.labels).labels)
    missing = sorted(everyone - observed - labels, key=natural_order)
    seats, nameless = len((everyone - observed) & labels), len(observed & labels)
    enough = len(observed) > 1 and len(missing) <= nameless and seats <= len(observed)
    seconds = [duration(spans) for spans in wearers.observed.values()]
    expected = not enough or bool(np.ptp(seconds) >= LONG_GAP)
    if given and not expected:
        return None
    speech = unworn_speech(wearers, channels.clearest, given, channels.reader, expected=expected)
    if speech is None:
        return None
    if missing and not nameless:
        who = f" (none for {listing(missing)})"
    else:
        who = " throughout" if expected else ""
    text = (
        f"Not everyone has a working microphone{who}. Speech that is no wearer's counts as no "
        "one's, and not as silence; speaking shares are among the wearers."
    )
    return _Unworn(speech, Note("Speech", text))


def _without_sound(sound: Sound) -> Evidence:
    """Give the evidence of rows in which no channel carries a signal."""
    channels = sound.channels
    sources = [*_audio_rows(channels), *voice_rows(sound.meeting)]
    if channels.rows[0].kind == "audio":
        return Evidence(*_extent(channels), sources=sources, notes=channels.notes)
    if not any(len(sound.job.kept.of_row(row, "audio")) for row in channels.rows):
        return Evidence(sources=sources, notes=channels.notes)
    names = listing(path.name for path in channels.reader.media)
    note = Note("Speech", f"There is no sound in {names}, so no speech was found.")
    return Evidence(sources=sources, notes=[note])


def _extent(channels: Channels) -> tuple[float, float]:
    """Find the meeting time from the first microphone's start to the last one's end."""
    levels = channels.reader.levels
    spans = np.vstack(
        [
            row_spans(row, 0.0, levels[row.path].decibels.shape[1] / FRAME_RATE)
            for row in channels.rows
        ]
    )
    return (float(spans.min()), float(spans.max())) if len(spans) else (0.0, 0.0)


def _indistinct_notes(sound: Sound, detection: _Detection) -> Iterator[Note]:
    """Note the wearers whose microphones served as the room's, unless each was found in it."""
    if any(microphone.person for microphone in detection.microphones):
        return
    wearers = list(dict.fromkeys(m.person for m in sound.channels.clearest if m.person))
    detected = detection.speech.observed.keys() - spans_by_person(sound.given).keys()
    if not detected.issuperset(wearers):
        yield indistinct_note(wearers)


def _with_unworn(wearers: SpeechByPerson, unworn: _Unworn) -> SpeechByPerson:
    return replace(
        wearers,
        speech={**wearers.speech, UNKNOWN: unworn.speech},
        observed={**wearers.observed, UNKNOWN: union_of(wearers.observed.values())},
        notes=[unworn.note, *wearers.notes],
    )


def _evidence(
    speech: SpeechByPerson,
    wearers: Sequence[str],
    given: Intervals | None,
    settings: Speech,
    measure: _Measure | None,
) -> Evidence:
    """Make turns for those who have none `given` and, if they can be measured, the signals."""
    annotated = spans_by_person(given)
    observed = {**dict.fromkeys(wearers, union([])), **speech.observed}
    observed = {person: spans for person, spans in observed.items() if person not in annotated}
    detected = {
        person: intersect(union(speech.speech.get(person, []), bridge=settings.min_pause), spans)
        for person, spans in observed.items()
    }
    evidence = Evidence(labels=list(speech.labels), notes=list(speech.notes))
    evidence.count_in_doubt = speech.count_in_doubt
    if detected:
        evidence.turns = Intervals.from_spans(detected, observed)
        table = evidence.turns.table
        table.loc[(table["person"] == UNKNOWN) & speech.diarised, "label"] = UNATTRIBUTED
    if silent := [p for p, spans in detected.items() if p and len(observed[p]) and not len(spans)]:
        text = (
            f"No speech was found for {listing(silent)}. The microphone picks up other sound, so "
            "that counts as silence; if it was not worn, remove its row from recordings.csv."
        )
        evidence.notes.append(Note("Speech", text))
    if unmiked := [person for person in annotated if person and person not in speech.observed]:
        text = f"No microphone is known to be that of {listing(unmiked)}, so they have no prosody."
        evidence.notes.append(Note("Prosody", text))
    if measure:
        for extractor in EXTRACTORS:
            voices = _voices(extractor, speech, {**detected, **annotated}, given, measure)
            if (data := extractor.extract(voices, settings)) is not None:
                evidence.add(extractor.signal_type, data)
    return evidence


def _voices(
    extractor: SoundExtractor,
    speech: SpeechByPerson,
    turns: Mapping[str, Spans],
    given: Intervals | None,
    measure: _Measure,
) -> dict[str, Voice]:
    """Prepare an extractor's input for everyone whose speech could be observed."""
    people = [person for person, spans in speech.observed.items() if person and len(spans)]
    overlapped = {person: others(turns, person) for person in people}
    frames = speech.praat
    if extractor.features:
        alone = {person: without(speech.speech[person], overlapped[person]) for person in people}
        measured = measure(extractor, {**alone, UNKNOWN: union_of(alone.values())})
        frames = {
            person: frames_within(series, spans)
            for person, spans in alone.items()
            if (series := measured.get(person, measured.get(UNKNOWN)))
        }
    no_frames = Series(np.empty(0), np.empty((0, len(extractor.channels)), np.float32))
    voices = {}
    for person in people:
        observed, may_speak = speech.observed[person], [speech.speech[person]]
        if given and person in given.observed:
            observed = intersect(observed, given.observed[person])
            may_speak.append(turns[person])
        if speech.diarised:
            may_speak.append(speech.speech[UNKNOWN])
        voices[person] = Voice(
            frames.get(person, no_frames),
            speech.speech[person],
            overlapped[person],
            without(observed, union_of(may_speak)),
            observed,
        )
    return voices
