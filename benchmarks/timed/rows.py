"""The rows of the one table, and how each is judged."""

from typing import NamedTuple

PEER = 2  # times as fast as the best other tool, where no target is named
MOST_GROWTH = 11  # of time, at ten times the size
MOST_MEGABYTES = 1000  # of any one process

_WIDTHS = {"part": 12, "case": 76, "ours": 26, "stock": 9, "ratio": 7, "target": 12, "": 6}


class Row(NamedTuple):
    case: str
    ours: str
    stock: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def line(self, part):
        verdict = "" if self.met is None else "met" if self.met else "MISSED"
        return _line([part, *self[:-1], verdict])


def _line(cells):
    return f"| {' | '.join(map(str.ljust, cells, _WIDTHS.values()))} |"


HEADING = _line(_WIDTHS) + "\n" + _line(["-" * width for width in _WIDTHS.values()])


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 0.1 else (1000 * seconds, "ms")
    return f"{_short(value)} {unit}"


def spent(cost):
    """A whole command's cost, or plain seconds."""
    if isinstance(cost, float):
        return duration(cost)
    return f"{duration(cost.cpu)}, {duration(cost.wall)} wall, {cost.megabytes:.0f} MB"


def faster(case, ours, stock, target=PEER):
    """Our seconds, or a whole command's cost, beside the stock way's seconds."""
    ratio = stock / getattr(ours, "cpu", ours)
    return Row(
        case, spent(ours), duration(stock), f"{_short(ratio)}×", f"≥ {target}×", ratio >= target
    )


def costs_at_most(case, ours, floor, most):
    ratio = getattr(ours, "cpu", ours) / floor
    return Row(case, spent(ours), duration(floor), f"{_short(ratio)}×", f"≤ {most}×", ratio <= most)


def answers(case, cost, seconds):
    return Row(case, spent(cost), target=f"≤ {seconds} s wall", met=cost.wall <= seconds)


def grows(case, usual, tenfold, megabytes):
    """Seconds at the usual size and at ten times that, and the peak of the larger."""
    ratio, times = tenfold / usual, f"{duration(usual)} → {duration(tenfold)}"
    yield Row(case, times, "", f"{_short(ratio)}×", f"≤ {MOST_GROWTH}×", ratio <= MOST_GROWTH)
    met = megabytes <= MOST_MEGABYTES
    yield Row("the same, memory", f"{megabytes:.0f} MB", target=f"≤ {MOST_MEGABYTES} MB", met=met)


def _short(value):
    return f"{value:.{0 if value >= 20 else 1 if value >= 1 else 2}f}"
