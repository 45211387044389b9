"""Validity of the report's intervals: python benchmarks/report.py [PART ...]

The parts are change and lasting (simulated teams) and ami (real data, in TEAMSIGNALS_TEST_DATA).
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from commands import DATA
from planted_meetings import TALK_MEASURES, from_segments, wandering
from scipy.special import stdtrit

from teamsignals.core.cache import Cache
from teamsignals.formats.study.reader import read_study
from teamsignals.measure.change import STEP, TREND, Estimate, difference, lasting_changes
from teamsignals.measure.tables.meeting import tabulate
from teamsignals.measure.tables.study import trends
from teamsignals.pipeline.meeting import gather
from teamsignals.sensing.job import Job


def simulated(rng, teams, meetings, segments, persistence, noise, shift=0.0):
    """Trends of five measures. `shift` is added by team, meeting and measure, in segments' SDs."""
    values = wandering(rng, (teams, meetings, 5, segments), persistence, noise)
    values = 0.5 + 0.01 * (values + np.expand_dims(shift, -1))  # within the range of a share
    return trends(
        [
            from_segments(f"{team}-{i}", str(team), own)
            for team in range(teams)
            for i, own in enumerate(values[team])
        ]
    )


def claimed(table, *estimates):
    """The number of teams with a clear verdict on such an estimate."""
    clear = table.verdict.isin(["higher", "lower"]) & table.estimate.isin(estimates)
    return table.team[clear].nunique()


def change(pages=300):
    """Team pages that show a change where there is none, and intervals that hold the truth."""
    rng = np.random.default_rng(0)
    for teams, meetings, segments in (1, 2, 5), (1, 4, 15), (20, 4, 15):
        for persistence, noise in (0, 0), (0.4, 0), (0.65, 1), (0.65, 0):
            alarms, held = 0, []
            for _ in range(pages // teams):
                table = simulated(rng, teams, meetings, segments, persistence, noise)
                alarms += claimed(table, "change", STEP, TREND)
                own = table[table.estimate == "meeting"]
                held += ((own.low < 0.5) & (own.high > 0.5)).tolist()
            print(
                f"{teams} teams, {meetings} meetings, {segments} segments, neighbours correlate "
                f"at {persistence / (1 + noise**2):.2f}: false alarms {alarms / pages:.1%}, "
                f"coverage {np.mean(held):.1%}"
            )


def lasting(pages=300):
    """Lasting changes claimed where meetings only vary, and found where they are planted."""
    rng, first = np.random.default_rng(1), np.eye(5)[0]
    for meetings in 4, 5, 10:
        for varying, sd in (5, 0.5), (5, 3), (1, 3):
            shift = rng.normal(0, sd, (pages, meetings, 5)) * (np.arange(5) < varying)
            table = simulated(rng, pages, meetings, 15, 0.4, 0, shift)
            print(
                f"{meetings} meetings, between which {varying} measures vary by {sd} SD: "
                f"a lasting change is claimed in {claimed(table, STEP, TREND) / pages:.1%}"
            )
    for step in 1, 2, 3:
        table = simulated(rng, pages, 5, 15, 0.4, 0, step * np.outer([0, 0, 1, 1, 1], first))
        table = table[table.measure == TALK_MEASURES[0]]
        print(
            f"5 meetings, a step of {step} SD in the third: lasting in "
            f"{claimed(table, STEP, TREND) / pages:.0%}, "
            f"between two meetings in {claimed(table, 'change') / pages:.0%}"
        )


def ami():
    """AMI's errors beside its teams' spread, and its meetings in every order, with a step added."""
    study = read_study(DATA / "ami")
    job = Job(study.settings, Cache(Path()))
    table = trends([tabulate(*gather(meeting, job), job.settings) for meeting in study.meetings])
    print(f"{claimed(table, STEP, TREND)} teams changed lastingly")
    print(f"two meetings differed in {claimed(table, 'change')}")
    table = table[(table.estimate == "meeting") & (table.signal == "turns")]
    reach = np.maximum(table.high - table.value, table.value - table.low)  # one end may be cut
    table = table.assign(error=reach / stdtrit(table.n - 1, 0.975), df=table.n - 1)
    spreads = {}
    for measure, own in table.groupby("measure"):
        spreads[measure] = np.sqrt(own.groupby("team").value.var().mean())
        error = np.sqrt(np.mean(own.error**2))
        print(f"{measure}: standard error {error / spreads[measure]:.2f} of the SD within a team")

    orders = []
    for _, team in table.groupby("team"):
        rows = [own[list(Estimate._fields)].to_numpy() for _, own in team.groupby("measure")]
        if {len(own) for own in rows} == {4}:
            orders += [np.array(rows)[:, order] for order in permutations(range(4))]

    def margins(change, comparisons):
        return abs(change.value) / (change.interval(comparisons)[1] - change.value)

    def sizes(order):
        """By measure, the lasting change and the largest difference, in their margins of error."""
        measures = [[Estimate(*row) for row in own] for own in order]
        pairs = (0, 1), (1, 2), (2, 3), (0, 3)
        return [
            (
                margins(found.change, found.comparisons),
                max(margins(difference(own[a], own[b]), 4 * len(order)) for a, b in pairs),
            )
            for own, found in zip(measures, lasting_changes(measures).values(), strict=True)
        ]

    largest = np.array([np.nanmax(sizes(order), axis=0) for order in orders])
    print(f"{len(orders)} orders; each pair of figures is for lasting change and for two meetings")
    print("claimed:", (largest > 1).mean(axis=0).round(3))
    print("share of the width that would give 5%:", np.quantile(largest, 0.95, axis=0).round(2))
    for step in 3, 5:
        found = []
        for i, order in enumerate(map(np.copy, orders)):
            measure = i % len(spreads)
            order[measure, 2:, 0] += step * list(spreads.values())[measure]
            found.append(sizes(order)[measure])
        print(f"a step of {step} such SDs is found:", (np.array(found) > 1).mean(axis=0).round(2))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (change, lasting, ami)}
    for name in sys.argv[1:] or parts:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name]()
