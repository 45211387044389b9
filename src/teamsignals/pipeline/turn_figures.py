"""The figures of who spoke when."""

import numpy as np

from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN
from teamsignals.core.settings import Settings
from teamsignals.core.terms import A_TO_B, B_TO_A, WHOLE_TEAM
from teamsignals.measure.figures import Figures, over_team, untested
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.turn_taking import SILENCE, turn_taking


def turn_figures(evidence: Evidence, timeline: Timeline, settings: Settings) -> list[Figures]:
    """Turn-taking from the turns. Where those name no one, captions give the speaking shares."""
    found, least = [], settings.time.min_coverage
    if evidence.turns is not None:
        talk = turn_taking(evidence.turns, timeline.scopes, settings.speech, least)
        figures = Figures("turns", "turns", talk.people)
        over_pairs = Figures("turns", "turns", talk.people, written=False)
        figures.person = {name: untested(v, talk.coverage) for name, v in talk.person.items()}
        for name, value in talk.team.items():
            known = 1.0 if name in SILENCE else talk.attributed
            figures.team[name, WHOLE_TEAM] = untested(value, known * talk.team_coverage)
        a, b = np.triu_indices(len(talk.people), 1)
        coverage = np.minimum(talk.coverage[:, a], talk.coverage[:, b])
        for name, value in talk.pair.items():
            figures.pair[name + A_TO_B] = untested(value[:, a, b], coverage)
            figures.pair[name + B_TO_A] = untested(value[:, b, a], coverage)
            both_ways = np.hstack([value[:, a, b], value[:, b, a]])
            over_pairs.team |= over_team(name, untested(both_ways, np.tile(coverage, 2)))
        figures.cover(talk.coverage)
        figures.coverage = figures.coverage or {UNKNOWN: talk.team_coverage}
        found += [figures, over_pairs]
    named = evidence.turns is not None and set(evidence.turns.observed) - {UNKNOWN}
    if evidence.captions is not None and not named:
        talk = turn_taking(evidence.captions, timeline.scopes, settings.speech, least)
        shares = {"speaking_share": untested(talk.person["speaking_share"], talk.coverage)}
        found.append(Figures("turns", "turns", talk.people, person=shares))
        found[-1].cover(talk.coverage)
    return found
