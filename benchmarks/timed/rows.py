"""The rows of the tables, and how each is judged."""

from typing import NamedTuple

PEER = 2  # times as fast as the best other tool, where no target is named
MOST_GROWTH = 11  # of time, at ten times the size
MOST_MEGABYTES = 1000  # of any one process

HEADING = "| case | ours | stock | ratio |\n| --- | --- | --- | --- |"


class Row(NamedTuple):
    case: str
    ours: str
    stock: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def line(self):
        return f"| {' | '.join(self[:4])} |"

    def verdict(self):
        return "" if self.met is None else f"{self.target}: {'met' if self.met else 'MISSED'}"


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


def fits(case, cost):
    met = cost.megabytes <= MOST_MEGABYTES
    return Row(case, spent(cost), target=f"≤ {MOST_MEGABYTES} MB", met=met)


def grows(case, usual, tenfold):
    """Seconds at one size and at ten times that."""
    ratio, times = tenfold / usual, f"{duration(usual)} → {duration(tenfold)}"
    return Row(case, times, "", f"{_short(ratio)}×", f"≤ {MOST_GROWTH}×", ratio <= MOST_GROWTH)


def _short(value):
    return f"{value:.{0 if value >= 20 else 1 if value >= 1 else 2}f}"
