"""How often the intervals of `relate` hold the truth: python benchmarks/relate.py [STUDIES]

Each cell is the share of so many simulated studies, 1,000 by default. Between meetings, 60% of each
variable's variance belongs to the team or, in a round robin, to the people.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from planted_effects import between, in_segments, nested, round_robins, timed, variable

from teamsignals.association.effects import time_curve
from teamsignals.association.regression import regress

SEGMENTS = 5
BETWEEN = {
    "8 teams": nested([1] * 8),
    "20 teams": nested([1] * 20),
    "60 teams": nested([1] * 60),
    "6 teams, 4 meetings each": nested([4] * 6),
    "12 teams, 1 to 10 meetings": nested([1, 1, 1, 2, 2, 2, 3, 3, 4, 6, 8, 10]),
    "30 teams, 3 meetings each": nested([3] * 30),
    "1 round robin of 8": round_robins(1, 8),
    "4 round robins of 6": round_robins(4, 6),
    "6 round robins of 11": round_robins(6, 11),
    "3 round robins of 6, each person's rating": round_robins(3, 6, by_person=True),
}
WITHIN = {
    "10 teams": nested([1] * 10),
    "12 teams, 3 meetings each": nested([3] * 12),
    "4 round robins of 6": round_robins(4, 6),
    "6 round robins of 11": round_robins(6, 11),
}


def raw(rng, design, effect):
    y, x = between(rng, design, effect)
    return regress(y, x, np.empty((len(y), 0)), design)


def confounded(rng, design, effect):
    """A third variable correlates 0.6 with the predictor, and has a slope of 0.5 of its own."""
    x, third = between(rng, design, 0.6)
    left = 1 - effect**2 - 0.25 - 0.6 * effect
    y = effect * x + 0.5 * third + left**0.5 * variable(rng, design, 0.6)
    return regress(y, x, third[:, None], design)


def conditions(rng, design, effect):
    """Half of the teams, at random, are in each condition."""
    treated = (rng.permutation(design.teams.max() + 1) % 2)[design.teams]
    y = effect * treated + variable(rng, design, 0.6)
    return regress(y, treated, np.empty((len(y), 0)), design, two_groups=True)


def rising(rng, design, effect):
    """Autocorrelated segments, in which both variables rise with time."""
    y, x, place = timed(rng, design, effect, rise=1.5)
    return regress(y, x, time_curve(place, place / SEGMENTS), design, within=design.meetings)


def varying(rng, design, effect):
    """Each team, or each person, has a slope of their own, with an SD of 0.3 around zero."""
    slopes = 0.3 * variable(rng, design, 1)
    if len(design.meetings) > design.meetings.max() + 1 and design.own is None:
        y, x, _ = timed(rng, design, effect)
        return regress(y + slopes * x, x, np.empty((len(y), 0)), design, within=design.meetings)
    y, x = between(rng, design, effect)
    return regress(y + slopes * x, x, np.empty((len(y), 0)), design)


def table(designs, cells, studies):
    print("| design |", " | ".join(f"{draw.__name__} {effect}" for draw, effect in cells), "|")
    for name, design in designs.items():
        shares = []
        for draw, effect in cells:
            study = partial(draw, np.random.default_rng(len(shares)), design, effect)
            given = [each for each in (study() for _ in range(studies)) if not each.obstacle]
            held = np.mean([each.low <= effect <= each.high for each in given])
            shares.append(f"{held:.1%}" + f" of {len(given)}" * (len(given) < studies))
        print(f"| {name} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    cells = [(raw, 0), (raw, 0.5), (confounded, 0), (confounded, 0.3), (conditions, 0.8)]
    cells.append((varying, 0))
    table(BETWEEN, cells, count)
    segmented = {name: in_segments(design, SEGMENTS) for name, design in WITHIN.items()}
    table(segmented, [(rising, 0), (rising, 0.3), (varying, 0)], count)
