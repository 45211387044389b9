"""Times that lie past the end of a meeting's recordings, as those in a wrong unit do."""

from collections.abc import Iterator

from teamsignals.core.errors import Note
from teamsignals.core.evidence import Evidence
from teamsignals.core.study import Meeting
from teamsignals.core.text import clock_time

_UNIT = "Check that its times are seconds, or minutes and seconds as in 1:15."
_OVERRUN = 2.0  # times the recordings' length; coding may well go on a little after they stop


def overruns(meeting: Meeting, annotated: Evidence, end: float) -> Iterator[Note]:
    """Notes on the exclusions and annotations that do not fit recordings which stop at `end`."""
    if end <= 0:
        return
    recorded = f"but the recordings end at {clock_time(end)}"
    for row in meeting.exclusions:
        if row.start >= end:
            text = f"exclude.csv leaves out time from {clock_time(row.start)}, {recorded}. {_UNIT}"
            yield Note("Excluded", text, urgent=True)
    for name, intervals in annotated.intervals.items():
        starts = sorted(intervals.table["start"])
        if starts and starts[-1] > _OVERRUN * end:
            text = (
                f"The file runs to {clock_time(starts[-1])}, {recorded}, so "
                f"{sum(start >= end for start in starts):,} of its {len(starts):,} rows do not "
                "count. If its times are milliseconds, write unit=ms in select."
            )
            yield Note(name.capitalize(), text, urgent=True)
