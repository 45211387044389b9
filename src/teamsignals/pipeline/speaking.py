"""Who speaks when, and their prosody, from microphones that have been told apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from teamsignals.core.errors import Note, listing
from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    contains,
    covered,
    duration,
    union,
    union_of,
    without,
)
from teamsignals.core.samples import Series
from teamsignals.core.signal import BoolArray, FloatArray, IntArray, runs
from teamsignals.core.study import Source
from teamsignals.core.text import clock_time
from teamsignals.extract.bleed import alike, fit_bleed, near_wearer, own_sound
from teamsignals.extract.levels import FRAME_RATE, SILENT, clearance, is_gated
from teamsignals.extract.prosody import CHANNELS, F0, SYLLABIC, speech_rate
from teamsignals.extract.speech import ROOM_THRESHOLD, bursts, spoken, sustained, vowels_in
from teamsignals.pipeline.listening import Listener, Microphone, levels_on_clock

_NAMED_APART = 10.0  # dB of `Bleed.separation`; chance alone splits one voice by less
_MUTED = 2.0  # s of digital silence from which a microphone counts as off
_DROPOUT = 0.1  # s; a gap this short hides nothing
# s: how far the speech model runs over a wearer's speech, and the least that is someone else's.
_HANGOVER, _LEAST_UNWORN = 0.2, 0.5
# Speech that shows someone unlisted: s, and share of the wearers', whose soft words go astray too.
_STRANGER, _STRANGER_SHARE = 2.0, 0.02
# A track that is live only within this many frames of speech, for this share, is gated.
_GATE_HOLD, _GATED_SHARE = FRAME_RATE, 0.9


@dataclass
class Speaking:
    """By person: `speech` with its pauses open, the time `observed`, and their `voice` rows.

    `distinct` are the people whose vowels set their microphone apart from the others. With one
    `shared` microphone, unknown speech may be anyone's, and `rows` say whose each voice is.
    """

    speech: dict[str, Spans] = field(default_factory=dict)
    observed: dict[str, Spans] = field(default_factory=dict)
    voice: dict[str, Series] = field(default_factory=dict)
    distinct: set[str] = field(default_factory=set)
    shared: bool = False
    rows: list[Source] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, person: str, level: FloatArray, speech: BoolArray) -> None:
        """Record a track's speech, and the time in which it could have heard any."""
        live = level > SILENT
        observed = union(_spans(~np.isnan(level)), bridge=_DROPOUT)
        near_speech = ndimage.maximum_filter1d(speech, 2 * _GATE_HOLD + 1)
        # A call writes digital silence while someone is quiet. Anywhere else it means "off".
        if not (is_gated(level) or near_speech[live].sum() > _GATED_SHARE * live.sum()):
            off = _spans(level <= SILENT)
            off = off[off[:, 1] - off[:, 0] >= _MUTED]
            observed = without(observed, off)
            if len(off):
                text = (
                    f"{f'The microphone of {person}' if person else 'The room microphone'} is "
                    f"dead or muted for {clock_time(duration(off))} in all, first at "
                    f"{clock_time(off[0, 0])}; that time is missing."
                )
                self.notes.append(Note("Speech", text, urgent=True))
        self.speech[person], self.observed[person] = _spans(speech), observed


def from_worn(
    microphones: Sequence[Microphone],
    given: Mapping[str, Spans],
    listener: Listener,
    room: Sequence[Microphone] = (),
) -> Speaking | None:
    """From personal microphones, or None if they cannot show who speaks.

    Several may turn out to be one and the same. A lone one is compared with the `room`'s.
    """
    levels, people = levels_on_clock(microphones)
    own = own_sound(levels, fit_bleed(levels, apart=_NAMED_APART))
    wanted = {p: given[p] if p in given else _spans(bursts(own[i])) for i, p in enumerate(people)}
    found = Speaking(
        voice=listener.voices(microphones, wanted, judge=not given.keys() >= {*people})
    )
    # Voicing shows which sounds were speech, and bleed is then fitted again on speech alone.
    vowels = _vowels(own, levels, [found.voice.get(person) for person in people])
    cores = np.array([sustained(*pair) for pair in zip(vowels, levels, strict=True)])
    near = np.ones(levels.shape[1], bool)
    if len(people) == 1 and people[0] not in given:
        in_room = _in_room(room, vowels[0], listener)
        if (shown := near_wearer(levels[0], cores[0], *in_room)) is None:
            return None
        near = shown
    cores &= near
    bleed = fit_bleed(levels, apart=_NAMED_APART, vowels=cores)
    shared = sorted({i for pair in alike(levels, bleed) for i in pair})
    if len(shared) == len(people) and len(bleed.voices) == 1:
        return None
    found.distinct = {people[j] for j in bleed.voices}
    own = own_sound(levels, bleed, cores)
    vowels = _vowels(own, levels, [found.voice.get(person) for person in people]) & near
    unowned = []
    for i, person in enumerate(people):
        if person in given:
            found.add(person, levels[i], covered(given[person], FRAME_RATE, len(own[i])))
            continue
        found.add(person, levels[i], spoken(own[i], levels[i], vowels[i], bleed.level[i]))
        if i in shared:
            unowned.append((found.speech[person], found.observed[person]))
            found.speech[person] = found.observed[person] = union([])
    if unowned:
        found.speech[UNKNOWN], found.observed[UNKNOWN] = map(union_of, zip(*unowned, strict=True))
    if shared:
        found.notes.append(indistinct([people[i] for i in shared]))
    return found


def _in_room(
    room: Sequence[Microphone], vowels: BoolArray, listener: Listener
) -> tuple[FloatArray, BoolArray]:
    """The room's level in the frames of `vowels`, and the speech that it holds away from them."""
    level, speech = np.full(len(vowels), np.nan, np.float32), union([])
    if room:
        (heard,), _ = levels_on_clock(room)
        level[: len(heard)] = heard[: len(level)]
        speech = _apart(_anyone(room, listener), _spans(vowels))
    return level, covered(speech, FRAME_RATE, len(level))


def _vowels(own: BoolArray, levels: FloatArray, voices: Sequence[Series | None]) -> BoolArray:
    vowels = np.zeros_like(own)
    for i, voice in enumerate(voices):
        if voice is not None:
            f0, probability = (_on_grid(voice, column, own.shape[1]) for column in (F0, -1))
            vowels[i] = vowels_in(own[i], levels[i], ~np.isnan(f0), probability)
    return vowels


def indistinct(people: Sequence[str]) -> Note:
    """Why these people's microphones do not show who speaks."""
    text = (
        f"The microphones of {listing(people)} carry the same sound, so they cannot show who of "
        "them speaks. Check their files and channels in recordings.csv."
    )
    if len(people) == 1:
        text = (
            f"Only {people[0]} has a microphone, and it does not set a near voice apart from far "
            f"ones, so when {people[0]} speaks is not known. Add a `turns` row, or put their "
            "name on their voice's row in the results' recordings.csv."
        )
    return Note("Speech", text, urgent=True)


def from_room(
    microphones: Sequence[Microphone], given: Mapping[str, Spans], listener: Listener
) -> Speaking:
    """Everyone's voice in room microphones, over their `given` turns."""
    microphones = [microphone.of(UNKNOWN) for microphone in microphones]
    (level,), _ = levels_on_clock(microphones)
    alone = {p: without(given[p], others(given, p)) for p in given if p}
    wanted = union_of(alone.values())
    rows = listener.voices(microphones, {UNKNOWN: wanted}, judge=False).get(UNKNOWN)
    found = Speaking(voice={} if rows is None else voice_of(alone, rows))
    found.add(UNKNOWN, level, covered(wanted, FRAME_RATE, len(level)))
    found.speech, found.observed = alone, dict.fromkeys(alone, found.observed[UNKNOWN])
    return found


def voice_of(speech: Mapping[str, Spans], rows: Series) -> dict[str, Series]:
    """The `rows` of a room's microphone that lie in each person's speech."""
    inside = {person: contains(spans - 1e-6, rows.time) for person, spans in speech.items()}
    return {person: Series(rows.time[own], rows.values[own]) for person, own in inside.items()}


def unworn(
    found: Speaking,
    microphones: Sequence[Microphone],
    given: Mapping[str, Spans],
    listener: Listener,
    *,
    expected: bool,
) -> bool:
    """Add to `found` the speech that is no wearer's, as heard in the room or else as bleed.

    Unless some is `expected`, only clear sounds are looked into, and nothing is added if none of
    them is speech. The result is whether anything was.
    """
    heard = {person: duration(spans) for person, spans in found.observed.items()}
    best = sorted(microphones, key=lambda microphone: -heard.get(microphone.person, np.inf))
    owned = others({**found.speech, **given}, UNKNOWN)
    speech = _apart(_anyone(best, listener, None if expected else owned), owned)
    if not expected and duration(speech) < max(_STRANGER, _STRANGER_SHARE * duration(owned)):
        return False
    found.speech[UNKNOWN] = speech
    found.observed[UNKNOWN] = union_of(found.observed.values())
    return True


def _anyone(
    microphones: Sequence[Microphone], listener: Listener, owned: Spans | None = None
) -> Spans:
    """When the speech model hears anyone: throughout, or in the clear sounds besides `owned`."""
    microphones = [microphone.of(UNKNOWN) for microphone in microphones]
    (level,), _ = levels_on_clock(microphones)
    wanted = union(_spans(level > SILENT), bridge=_MUTED)
    if owned is not None:
        wanted = union(_apart(_spans(bursts(clearance(level) > 1)), owned), bridge=_MUTED)
    rows = listener.speech(microphones, {UNKNOWN: wanted}).get(UNKNOWN)
    if rows is None:
        return union([])
    return _spans((_on_grid(rows, None, len(level)) > ROOM_THRESHOLD) & (level > SILENT))


def _apart(heard: Spans, owned: Spans) -> Spans:
    """What the speech model `heard` that is not merely the edge of `owned` speech."""
    rest = without(heard, union(owned + np.array([-_HANGOVER, _HANGOVER])))
    return np.asarray(rest[rest[:, 1] - rest[:, 0] >= _LEAST_UNWORN])


def others(turns: Mapping[str, Spans], person: str) -> Spans:
    """When anyone but `person` has a turn."""
    return union_of(own for p, own in turns.items() if p != person)


def prosody(voice: Series, speech: Spans, overlapped: Spans, min_pause: float) -> Series:
    """The voiced frames of someone's own speech that no one overlaps, with all their values."""
    frame = _frames(voice)
    length = int(frame.max(initial=0)) + 1 + FRAME_RATE
    turns = covered(union(speech, bridge=min_pause), FRAME_RATE, length)
    own = covered(speech, FRAME_RATE, length)
    voiced = own & ~np.isnan(_on_grid(voice, F0, length))
    rate = speech_rate(_on_grid(voice, SYLLABIC, length), voiced, turns)
    kept = (voiced & ~covered(overlapped, FRAME_RATE, length))[frame]
    values = voice.values[kept, : len(CHANNELS)]
    values[:, SYLLABIC] = rate[frame[kept]]
    whole = np.isfinite(values).all(axis=1)
    return Series(voice.time[kept][whole], values[whole])


def _spans(frames: BoolArray) -> Spans:
    return runs(frames) / FRAME_RATE


def _frames(series: Series) -> IntArray:
    return np.floor(series.time * FRAME_RATE + 0.5 - 1e-6).astype(np.intp)


def _on_grid(series: Series, column: int | None, length: int) -> FloatArray:
    """A column at the meeting's nearest frames, and NaN where it has no row."""
    grid = np.full(length + 1, np.nan, np.float32)
    grid[np.minimum(_frames(series), length)] = (
        series.values if column is None else series.values[:, column]
    )
    return grid[:length]
