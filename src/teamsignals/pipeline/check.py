"""List what a study's analysis would read, and all that is wrong with it, decoding no media."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import inf
from pathlib import Path

from teamsignals.core.cache import Cache
from teamsignals.core.errors import InputError, Note, did_you_mean, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Source, Study
from teamsignals.core.text import clock_time, natural_order
from teamsignals.core.units import independent_units
from teamsignals.formats.study.reader import misspelt_items
from teamsignals.measure.coding import code_groups
from teamsignals.pipeline.trimming import recorded_time, without_passers_by
from teamsignals.pipeline.workers import map_ahead, process_pool, usable_cores
from teamsignals.sensing.align import resolve
from teamsignals.sensing.annotations import overruns, place_annotations, read_files
from teamsignals.sensing.devices.gather import gather as gather_devices
from teamsignals.sensing.job import Job
from teamsignals.sensing.names import having_met, named_in, stray_names
from teamsignals.sensing.placing import media_spans, meeting_span

_STARTUP_ROWS = 1000  # that take as long to check as a process takes to start
_ROWS_PER_PROCESS = 2 * _STARTUP_ROWS
_LONG_BREAK = 600.0  # s with nothing recorded, from which an offset is in doubt; by convention


@dataclass
class Contents:
    """One meeting: its people so far as they are named, its length, and its files by kind."""

    meeting: str
    team: str
    people: list[str]
    seconds: float
    files: dict[str, int]
    labels: list[str] = field(default_factory=list)  # those of `people` whom no one has named


@dataclass
class Findings:
    """What `check` found. `problems` stop a meeting or falsify it; `warnings` may not.

    `seats` is the page that shows who sits where, if one was written.
    """

    meetings: list[Contents] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seats: Path | None = None

    def warn(self, meeting: Meeting, notes: Iterable[Note]) -> None:
        """Add the urgent ones among `notes` as warnings."""
        self.warnings += [f"{meeting.name}, {n.subject}: {n.text}" for n in notes if n.urgent]

    @contextmanager
    def noting(self, source: Source | None = None) -> Iterator[None]:
        """Add the problems that the block raises, under the row of `source`, and go on."""
        try:
            yield
        except InputError as error:
            for text in error.problems:
                placed = source.problem(text) if source and source.where not in text else text
                if text not in self.problems and placed not in self.problems:
                    self.problems.append(placed)


def check_study(study: Study, job: Job, findings: Findings) -> None:
    """Add what `study` holds, and what is wrong with it, to `findings`."""
    rows = sum(len(meeting.sources) for meeting in study.meetings)
    others = min(usable_cores() - 1, rows // _ROWS_PER_PROCESS)
    # This process takes the first meetings, and more of them, as it is already running.
    share = (1 - _STARTUP_ROWS / max(rows, 1)) / (others + 1)
    cuts = [round(len(study.meetings) * (1 - share * left)) for left in range(others, -1, -1)]
    work = partial(_check_meetings, job.settings, job.cache)
    with process_pool(others) if others else nullcontext() as pool:
        later = map_ahead(pool, work, (study.meetings[a:b] for a, b in pairwise(cuts)))
        checked = [work(study.meetings[: cuts[0]]), *later]
    for found in checked:
        findings.meetings += found.meetings
        findings.problems = list(dict.fromkeys([*findings.problems, *found.problems]))
        findings.warnings += found.warnings
    _check_teams(findings)
    people = {contents.meeting: contents.people for contents in findings.meetings}
    findings.problems += _unknown_rated(study, people)
    items = (*study.settings.cohesion.items, *study.settings.performance.columns)
    findings.problems += misspelt_items(study, items)
    findings.warnings += dict.fromkeys(_late_ratings(study, findings))


def _check_meetings(settings: Settings, cache: Cache, meetings: Sequence[Meeting]) -> Findings:
    findings, job = Findings(), Job(settings, cache)
    findings.meetings = [_check_meeting(meeting, job, findings) for meeting in meetings]
    return findings


def _check_meeting(meeting: Meeting, job: Job, findings: Findings) -> Contents:
    """Take the steps of `meeting.gather` that decode nothing, and go on after a problem."""
    lengths = {}
    for row in meeting.sources:
        with findings.noting(row):
            lengths[row.path] = _length(row)
    readable = [row for row in meeting.sources if row.path in lengths]
    placed = _placed(meeting, readable, job, findings)

    files, annotations = [], Evidence()
    with findings.noting():
        files = read_files(placed)
        annotations = place_annotations(placed, files)
    for codes in annotations.codes.values():
        _check_codes(meeting, list(codes.table["label"].unique()), job, findings)
    findings.warnings += _late_recordings(placed.of_kind("video", "audio"), lengths)
    devices = _check_devices(having_met(placed, [annotations]), job, findings)
    _check_skeletons(placed, findings)
    annotations, devices = without_passers_by(meeting, files, annotations, devices)

    parts = [annotations, *devices]
    findings.problems += stray_names(meeting, parts)
    findings.warn(meeting, (note for part in parts for note in part.notes))
    recorded = recorded_time(media_spans(placed), annotations, devices)
    _, end = meeting_span(meeting, recorded)
    if meeting.start and 0 < end <= meeting.start:
        findings.warnings.append(
            f"{meeting.name}: meetings.csv starts it at {clock_time(meeting.start)}, but its "
            f"recordings end at {clock_time(end)}. Check that the start is in seconds."
        )
    findings.warn(meeting, overruns(meeting, annotations, recorded[1]))
    return _contents(having_met(meeting, parts), parts, end)


def _length(row: Source) -> float:
    """Probe a recording's length in seconds. Any other file that exists has zero."""
    if row.kind not in ("video", "audio"):
        if not row.path.exists():
            raise InputError(f"{row.path} does not exist; check its name and folder.")
        return 0.0
    from teamsignals.formats.media.container import probe

    media, name = probe(row.path), row.path.name
    if row.kind == "video" and not media.has_picture:
        raise InputError(f"{name} has no picture; make its kind audio.")
    row.channels(media.channels)
    return media.duration


def _placed(meeting: Meeting, rows: list[Source], job: Job, findings: Findings) -> Meeting:
    """Settle the clocks of `rows`, and keep only those. Offsets left to `auto` count as zero."""
    paths = {row.path for row in rows}
    quick = [
        replace(row, rule=None)
        if row.rule and (row.rule.how == "auto" or (row.rule.path and row.rule.path not in paths))
        else row
        for row in rows
    ]
    with findings.noting():
        placed, notes = resolve.resolve(replace(meeting, sources=tuple(quick)), job)
        findings.warn(meeting, notes)
        return placed
    return replace(meeting, sources=tuple(replace(row, rule=None) for row in rows))


def _check_codes(meeting: Meeting, codes: list[str], job: Job, findings: Findings) -> None:
    scheme = job.settings.cohesion.codes
    try:
        code_groups(codes, scheme)
    except InputError as error:
        # With no scheme of their own, the user may not be after cohesion at all.
        (findings.problems if scheme else findings.warnings).append(f"{meeting.name}: {error}")


def _late_recordings(media: list[Source], lengths: Mapping[Path, float]) -> Iterator[str]:
    """Warn of a recording long after the others, as an offset in milliseconds makes it."""
    reached = inf
    for row in sorted(media, key=lambda row: row.clock.offset):
        if row.clock.offset > reached + _LONG_BREAK:
            yield row.problem(
                f"{row.path.name} starts at {clock_time(row.clock.offset)}, but the recordings "
                f"before it end at {clock_time(reached)}. Check that its offset is in seconds."
            )
        end = row.clock.to_meeting(lengths[row.path])
        reached = end if reached == inf else max(reached, end)


def _check_devices(meeting: Meeting, job: Job, findings: Findings) -> list[Evidence]:
    """Gather each device's stream apart, so that one bad file hides no other's problems."""
    streams = defaultdict(list)  # a file whose clock jumps may have a row for each part
    for row in meeting.of_kind("acceleration", "series"):
        streams[row.kind, row.path, row.person, row.channel].append(row)
    timekeepers = meeting.of_kind("video", "audio", "turns", "events", "codes")
    parts = []
    for rows in streams.values():
        with findings.noting(rows[0]):
            parts.append(gather_devices(replace(meeting, sources=(*rows, *timekeepers)), job))
            meeting = having_met(meeting, parts[-1:])
    return parts


def _check_skeletons(meeting: Meeting, findings: Findings) -> None:
    rows = meeting.of_kind("pose")
    for path in dict.fromkeys(row.path for row in rows):
        from teamsignals.formats.skeletons.read import read_all_skeletons

        with findings.noting():
            read_all_skeletons([row for row in rows if row.path == path])


def _contents(meeting: Meeting, parts: list[Evidence], end: float) -> Contents:
    people = {person for part in parts for person in named_in(part)}
    rows = [*meeting.sources, *(row for part in parts for row in part.sources)]
    people |= {row.person for row in rows if row.person}
    people -= set(meeting.guests)
    files = defaultdict(set)
    for row in meeting.sources:
        files[row.signal or row.kind].add(row.path)
    return Contents(
        meeting.name,
        meeting.team,
        sorted(people, key=natural_order),
        max(end - (meeting.start or 0.0), 0.0),
        {kind: len(paths) for kind, paths in files.items()},
        [person for person in people if not meeting.is_named(person)],
    )


def _check_teams(findings: Findings) -> None:
    """Say how names that recur across teams are taken, since models are tested on new people."""
    units = independent_units(
        (contents.team, set(contents.people) - set(contents.labels))
        for contents in findings.meetings
    )
    if people := units.shared:
        findings.warnings.append(
            f"{listing(people)} {'is' if len(people) == 1 else 'are'} in more than one team. "
            f"Models are tested on groups of teams that share nobody, and the {len(units.of_team)} "
            f"teams form {units.count}. If a name stands for different people, tell them apart."
        )
    if labels := units.reused:
        findings.warnings.append(
            f"Most teams reuse the same names ({listing(labels)}), so these count as labels for "
            "different people. If the same people met again, give those meetings one team in "
            "meetings.csv."
        )


def _unknown_rated(study: Study, people: Mapping[str, list[str]]) -> Iterator[str]:
    meetings = {meeting.name: meeting for meeting in study.meetings}
    for name, person in dict.fromkeys((r.meeting, r.person) for r in study.ratings if r.person):
        known = [*people[name], *(member.person for member in meetings[name].members)]
        is_known = meetings[name].person(person) in known or meetings[name].may_label(person)
        if known and not is_known:
            yield (
                f"ratings.csv rates {person} in {name}, who is in none of its recordings."
                f"{did_you_mean(person, known)}"
            )


def _late_ratings(study: Study, findings: Findings) -> Iterator[str]:
    seconds = {contents.meeting: contents.seconds for contents in findings.meetings}
    ends = {m.name: (m.start or 0) + seconds[m.name] for m in study.meetings if seconds[m.name]}
    for rating in study.ratings:
        if (rating.start or 0) >= ends.get(rating.meeting, inf):
            yield (
                f"{rating.meeting}: ratings.csv rates time after the meeting's end, "
                f"{clock_time(ends[rating.meeting])}. Check that its times are in seconds."
            )
