"""Seeded studies with a known effect, as the arrays that `regress` takes.

Every variable has an SD of 1 in the population, so a planted slope is the true effect in SDs.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from teamsignals.association.regression import Dependence, indicators


def nested(sizes):
    """Teams with so many meetings each, and nobody in two."""
    teams = np.repeat(np.arange(len(sizes)), sizes)
    return Dependence(teams, np.arange(len(teams)), sparse.csr_array((len(teams), 0)))


def round_robins(count, size, by_person=False):
    """Every pair of each group meets once. `by_person` gives a row to each of the two."""
    pairs = np.array([*combinations(range(size), 2)])
    pairs = np.vstack([pairs + size * group for group in range(count)])
    teams = np.arange(len(pairs))
    if by_person:
        pairs, teams = np.vstack([pairs, pairs[:, ::-1]]), np.r_[teams, teams]
    own, other = (sparse.csr_array(np.eye(count * size)[side]) for side in pairs.T)
    return Dependence(teams, teams, own + other, own if by_person else None)


def in_segments(design, count):
    """Cut each meeting into segments."""
    rows = np.repeat(np.arange(len(design.teams)), count)
    return Dependence(design.teams[rows], design.meetings[rows], design.present[rows])


def variable(rng, design, share):
    """Draw a variable of which a `share` of the variance is the people's, or else the team's."""
    source = design.present if design.present.shape[1] else indicators(design.teams)
    if design.own is not None:  # one's own effect is twice the partner's
        source = source + design.own
    lasting = source @ rng.normal(size=source.shape[1]) / np.sqrt((source**2).sum(axis=1))
    return share**0.5 * lasting + (1 - share) ** 0.5 * rng.normal(size=len(lasting))


def between(rng, design, effect, shares=(0.6, 0.6)):
    """Draw a response and its predictor."""
    x, noise = (variable(rng, design, share) for share in shares)
    return effect * x + (1 - effect**2) ** 0.5 * noise, x


def timed(rng, design, effect, rise=0.0, persistence=0.6):
    """Draw autocorrelated segments around each meeting's level. Both also `rise` with time.

    Gives the response, the predictor and each segment's place. With no rise, `effect` is the
    correlation within meetings.
    """
    meetings = design.meetings.max() + 1
    count = len(design.meetings) // meetings
    x, noise = series = rng.normal(size=(2, meetings, count))
    for step in range(1, count):
        series[..., step] *= (1 - persistence**2) ** 0.5
        series[..., step] += persistence * series[..., step - 1]
    shared = rng.normal(size=(meetings, 1)) + rise * np.log1p(np.arange(count))
    y = effect * x + (1 - effect**2) ** 0.5 * noise
    return (y + shared).ravel(), (x + shared).ravel(), np.tile(np.arange(count), meetings)


def outside_designs():
    """The seeded data to which R's lme4 and clubSandwich were fitted, each with its design."""
    rng = np.random.default_rng(19)
    even, uneven = nested([4] * 20), nested([1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 9, 12])
    segments = in_segments(nested([2] * 15), 5)
    y, x, place = timed(rng, segments, 0.3, rise=1.5)
    columns = {
        "teams": (even, *between(rng, even, 0.4, shares=(1, 0.5)), np.zeros(80)),
        "segments": (segments, y, x, place),
        "uneven": (uneven, *between(rng, uneven, 0.4), rng.normal(size=56)),
    }
    return {
        name: (
            design,
            pd.DataFrame({"y": y, "x": x, "z": z}).assign(
                team=design.teams, meeting=design.meetings
            ),
        )
        for name, (design, y, x, z) in columns.items()
    }
