"""Whose samples a row of a badge or a series means, put in order of time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from teamsignals.core.errors import InputError, listing
from teamsignals.core.intervals import Spans, duration, intersect, union
from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.samples import Samples, Series
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import name_key
from teamsignals.formats.devices.continuity import in_order, sampling_rate, without_strays
from teamsignals.formats.devices.streams import Span
from teamsignals.formats.options import option
from teamsignals.pipeline.placing import Part


def is_motion(source: Source) -> bool:
    """Whether a row is a series of motion energy."""
    name = source.signal or ("" if source.channel else source.path.stem)
    return source.kind == "series" and name_key(name) == "motion"


def series_name(source: Source, samples: Samples, rows: Sequence[Source]) -> str:
    """The row's `signal`, else its column's name or, as "value" says nothing, its file's."""
    if is_motion(source):
        return "motion"
    if source.signal or name_key(samples.channels[0]) != "value":
        return source.signal or samples.channels[0] or "series"
    unnamed = (row for row in rows if row.kind == "series" and not row.signal)
    stems = {name_key(row.path.stem) for row in unnamed if row.person != source.person}
    # Files called after their people, ann.csv and bob.csv, hold one signal between them.
    personal = len(samples.people) == 1 and stems and name_key(source.path.stem) not in stems
    return "series" if personal else source.path.stem


def parts_of(
    meeting: Meeting, source: Source, samples: Samples, span: Span
) -> Iterator[tuple[Part, Spans]]:
    """Each person's samples within `span`, and the time left out for being there twice."""
    for row, series in _people(meeting, source, samples):
        rate = samples.rate
        # People in one table may wear devices of different rates.
        if len(samples.people) > 1 and not source.rate:
            rate = sampling_rate(source, series.time, dated=bool(samples.started_at))
        series, twice = _ordered(source, series, rate, span)
        yield Part(row, row.person, series, rate), twice


def _people(meeting: Meeting, source: Source, samples: Samples) -> list[tuple[Source, Series]]:
    """The people of a file whom its row means, each with a row that means them alone."""
    held, name = samples.people, source.path.name
    chosen = option(source, "person")
    if chosen or source.person:
        person = meeting.person(chosen or source.person)
        own = [s for s in held if not s or name_key(meeting.person(s)) == name_key(person)]
        if own:
            return [(replace(source, person=meeting.person(source.person or person)), held[own[0]])]
        raise InputError(
            source.problem(
                f"{name} has no one called {person}; it has {listing(held)}. Give the spelling as "
                f"an alias in members.csv, or write person={next(iter(held))} in the column select."
            )
        )
    if "" in held:
        raise InputError(source.problem(f"{name} does not say whose it is; fill in person."))
    if len(held) > MOST_PEOPLE:
        raise InputError(
            source.problem(
                f"{name} holds {len(held)} people, over the limit of {MOST_PEOPLE}; choose this "
                "meeting's with select or channel."
            )
        )
    return [
        (replace(source, person=meeting.person(s), select={**source.select, "person": s}), series)
        for s, series in held.items()
    ]


def _ordered(source: Source, series: Series, rate: float, span: Span) -> tuple[Series, Spans]:
    series, twice = in_order(series, rate)
    series = without_strays(series, rate)
    kept = (series.time >= span[0]) & (series.time <= span[1])
    twice = intersect(twice, union(span))
    if duration(twice) > kept.sum() / rate:
        raise InputError(
            source.problem(
                f"{source.path.name} runs through most of its times more than once. If it holds "
                "several people, add a column called person; if several meetings, use select."
            )
        )
    return Series(series.time[kept], series.values[kept]), twice
