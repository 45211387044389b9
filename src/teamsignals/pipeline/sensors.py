"""A meeting's badges and series as signals on its clock."""

from collections import defaultdict
from dataclasses import replace
from math import ceil, inf

import numpy as np
import pyarrow

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import Spans, duration, intersect
from teamsignals.core.limits import MOST_SECONDS
from teamsignals.core.samples import Samples, Series
from teamsignals.core.signal import ACCELERATION_RATE, VIDEO_RATE, Signal, make_signal, ticks
from teamsignals.core.study import Clock, Meeting, Source
from teamsignals.core.text import clock_time, name_key
from teamsignals.extract.resampling import resample
from teamsignals.formats.devices.continuity import gaps, longest_step
from teamsignals.formats.devices.read import read_device
from teamsignals.formats.devices.streams import AXES, Span
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.memory import return_freed_memory
from teamsignals.pipeline.placing import Part, place_on_grid
from teamsignals.pipeline.sensor_rows import is_motion, parts_of, series_name

_MOST_RATE = 32.0  # Hz, of a series' grid: keeps video's 24 to 30, and halves a wristband's 64
_LEAST_RATE = 1.0  # Hz, so that every window holds a tick
_SAME_RATE = 0.01  # share by which a series may outrun its grid and still need no filter
_MARGIN = 5.0  # s, read beyond the meeting so that filters and gaps at its edges are right
_BRIEF = 1.0  # s; a note on gaps that add up to less is not urgent


def gather(meeting: Meeting, job: Job) -> Evidence:
    """The signals of the rows of the kinds acceleration and series."""
    evidence = Evidence()
    parts: dict[str, list[Part]] = defaultdict(list)
    units: dict[str, str] = {}
    rows = meeting.of_kind("acceleration", "series")
    # Motion energy comes from a camera and so marks out the meeting, which a badge does not.
    for source in sorted(rows, key=lambda row: not is_motion(row)):
        end = _end(meeting, source, _extent(parts.get("motion", []))[1])
        first, last = max(source.start, meeting.start or 0.0), min(source.end, end)
        # With no end, a little too much is read, so that a file over the limit is refused.
        reach = min(last, MOST_SECONDS) + _MARGIN
        span = source.clock.to_source(first - _MARGIN), source.clock.to_source(reach)
        samples = read_device(source, span)
        moving = source.kind == "acceleration"
        name = "acceleration" if moving else series_name(source, samples, rows)
        if not moving and name_key(name) == "acceleration":  # one number, where a badge has three
            name = "acceleration_series"
        name = next((known for known in parts if name_key(known) == name_key(name)), name)
        if units.setdefault(name, samples.unit) != samples.unit:
            units[name] = ""
        for part, twice in parts_of(meeting, source, samples, span):
            evidence.sources.append(part.source)
            meeting = meeting.having_met([part.person])
            part = part._replace(source=replace(part.source, start=first, end=last))
            evidence.notes += _notes(part, name, twice, samples)
            if moving and len(part.holds):
                # A badge is resampled at once, so that only one is ever held at its own rate.
                part = _on_grid(part, ACCELERATION_RATE)
            if len(part.holds):
                parts[name].append(part)
    pyarrow.default_memory_pool().release_unused()  # or it keeps the room that the text took
    for name, own in parts.items():
        evidence.signals[name] = _signal(meeting, name, own, units[name])
    everything = [part for own in parts.values() for part in own]
    evidence.start, evidence.end = _extent(parts.get("motion") or everything)
    return_freed_memory()
    return evidence


def _signal(meeting: Meeting, name: str, parts: list[Part], unit: str) -> Signal:
    """Everyone's `parts` on one grid: for a series, that of the fastest of them."""
    if parts[0].source.kind == "acceleration":
        rate = ACCELERATION_RATE
        values, people = place_on_grid(parts, rate)
        return make_signal(values, people, rate=rate, unit=unit, modality=name, channel=AXES)
    rate = max(_LEAST_RATE, *(part.rate for part in parts))
    rate /= ceil(rate / _MOST_RATE - _SAME_RATE)
    if name == "motion" and meeting.of_kind("video"):
        rate = VIDEO_RATE
    slow = [_on_grid(p, rate) if p.rate > rate * (1 + _SAME_RATE) else p for p in parts]
    values, people = place_on_grid(slow, rate)
    signal = make_signal(values[..., 0], people, rate=rate, unit=unit, modality=name)
    # The grid repeats a slow series' samples, so the measures are told how far apart they were.
    periods = {part.person: 1 / part.rate for part in sorted(parts, key=lambda part: -part.rate)}
    return signal.assign_attrs(periods=periods)


def _extent(parts: list[Part]) -> Span:
    """From the first sample, and not from the half period before it that it also stands for."""
    if not parts:
        return 0.0, 0.0
    firsts = (max(p.holds[0, 0], p.source.clock.to_meeting(p.series.time[0])) for p in parts)
    return float(min(firsts)), float(max(part.holds[0, 1] for part in parts))


def _end(meeting: Meeting, source: Source, filmed: float) -> float:
    """The meeting time after which no sample is needed: a badge may be worn for a week."""
    if meeting.end is not None:
        return meeting.end
    if is_motion(source):
        return inf
    if recordings := meeting.of_kind("video", "audio"):
        from teamsignals.formats.media import probe

        lengths = {path: probe(path).duration for path in {row.path for row in recordings}}
        return max(filmed, *(min(r.clock.to_meeting(lengths[r.path]), r.end) for r in recordings))
    return filmed or (MOST_SECONDS if meeting.of_kind("turns", "codes") else inf)


def _on_grid(part: Part, rate: float) -> Part:
    """`part` filtered and taken at the meeting's ticks, so that it has the meeting's clock."""
    source, (first, last) = part.source, ticks(part.holds[0], rate)
    time = np.arange(first, last) / rate
    values = resample(
        part.series,
        part.rate,
        source.clock.to_source(time),
        rate,
        gap=longest_step(part.rate),
        sharp=source.kind == "acceleration",
    )
    placed = replace(source, clock=Clock(), start=max(source.start, first / rate))
    return Part(placed, part.person, Series(time, values), rate)


def _notes(part: Part, name: str, twice: Spans, samples: Samples) -> list[Note]:
    """What is missing from `part`, at meeting times."""
    source, notes = part.source, []
    subject, whose = source.path.name, f"{part.person}'s {name}"
    if not len(held := part.holds):
        text = f"None of {whose} falls within the meeting; check its offset"
        if began := samples.started_at:
            text += (
                f", or started_at and its time zone: it begins {began.isoformat(' ', 'seconds')}"
            )
        return [Note(subject, f"{text}.", urgent=True)]
    if not np.isfinite(part.series.values).all(axis=1).any():
        notes.append(Note(subject, f"{whose} is missing: a column is empty.", urgent=True))
    if len(twice := intersect(source.clock.to_meeting(twice), held)):
        text = (
            f"The clock of {whose} jumps back at {listing(map(clock_time, twice[:, 1]))}. The "
            f"{duration(twice):.1f} s that it counts twice are missing, and what comes before or "
            "after may be out of step with the meeting."
        )
        notes.append(Note(subject, text, urgent=True))
    lost = intersect(source.clock.to_meeting(gaps(part.series.time, part.rate)), held)
    lost = lost[[not len(intersect(gap[None], twice)) for gap in lost]] if len(twice) else lost
    if len(lost):
        start, stop = lost[np.diff(lost).argmax()]
        text = (
            f"{whose} has {len(lost):,} {'gap' if len(lost) == 1 else 'gaps'} in its times, where "
            f"samples were lost or its clock jumped ahead: {duration(lost):.1f} s are missing, "
            f"the longest {stop - start:.1f} s from {clock_time(start)}."
        )
        notes.append(Note(subject, text, urgent=bool(stop - start >= _BRIEF)))
    if source.kind == "acceleration" and part.rate < ACCELERATION_RATE * (1 - _SAME_RATE):
        text = f"{whose} has {part.rate:g} samples a second, so it shows nothing above"
        notes.append(Note(subject, f"{text} {part.rate / 2:g} Hz."))
    return notes
