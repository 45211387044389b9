"""Fit a built-in model and its norms, and write its file into the package.

Run it as: python -m teamsignals.cohesion.builtin_fit AMI_STUDY
       or: python -m teamsignals.cohesion.builtin_fit --pairs CONNECTION_STUDY
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import default_rng

from teamsignals.cohesion.builtin import PAIRS, SCORE, TEAMS, TOP_SHARE, Norms, measured_talk
from teamsignals.cohesion.dataset import rated_segments, ratings_of
from teamsignals.core.cache import Cache
from teamsignals.core.evidence import Evidence
from teamsignals.core.files import cache_folder
from teamsignals.core.settings import Codes
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.study import Meeting, Study
from teamsignals.core.units import independent_units
from teamsignals.formats.study.reader import read_study
from teamsignals.learn.linear import Linear, fit_logistic
from teamsignals.learn.metrics import HeldOut, ranking_metrics
from teamsignals.learn.validation import Estimate, estimate, team_draws, team_folds
from teamsignals.measure.coding import cohesion_shares, quartile_labels
from teamsignals.pipeline.meeting import gather
from teamsignals.sensing.job import Job

_TEAMS_CREDIT = (
    "Fitted on the AMI Meeting Corpus (Carletta et al. 2005), annotated by the AMI consortium, "
    "CC BY 4.0, with the turns of pyannote/AMI-diarization-setup (Landini et al.). AMI has no "
    "cohesion ratings: supportive talk is teamsignals' own proxy, the time in backchannels, "
    "positive remarks and requests for others' opinions or suggestions."
)
_PAIRS_CREDIT = (
    "Fitted on the conversations and ratings of Templeton et al. (2022, 2023), "
    "emtempleton/LongGaps, MIT licence."
)

# Measures of the whole team, so that one of any size has them. The rate of short utterances would
# add a little, but detectors miss so many that it would move every percentile.
_FEATURES = ["overlap", "speaker_changes", "longest_turn", TOP_SHARE]

# For pairs, also the response time, which Templeton et al. relate to connection.
_PAIRS_FEATURES = [*_FEATURES, "change_gap"]

# Measures whose percentiles are stored, for a meeting's page.
_NORMED = [
    "silence",
    "overlap",
    "evenness",
    "speaker_changes",
    "turn_length",
    "short_utterances",
    "interruptions",
]

# Stronger than AMI alone calls for. It keeps the weights alike in size, so that no one measure,
# and no difference between two, carries the score to a corpus that was recorded otherwise.
_PENALTY = 100.0

_BACKCHANNEL = "bck"  # AMI's dialogue act
_FOLDS = 5  # by convention
_DECIMALS = 4  # kept in ami.json


def coded_talk(study: Study) -> pd.DataFrame:
    """Measure the segments that the model of teams can score.

    Beside the features, `value` is the share of supportive talk, and `without` is that share when
    backchannels do not count.
    """
    scheme, tables = study.settings.cohesion.codes or Codes(), []
    for _, evidence, talk in _talks(study, TEAMS):
        if evidence.codes:
            codes, spans = next(iter(evidence.codes.values())), talk[["start", "end"]].to_numpy()
            value, without = (
                cohesion_shares(codes, spans, variant).social
                for variant in (scheme, without_backchannels(scheme))
            )
            tables.append(talk.assign(value=value, without=without))
    talk = pd.concat(tables, ignore_index=True).dropna(subset="value")
    return talk.assign(unit=pd.factorize(talk["team"])[0])


def rated_talk(study: Study) -> pd.DataFrame:
    """Measure the segments that the model of pairs can score.

    `value` is the rating net of the clock: less the mean of all segments that start at that time.
    """
    talks = list(_talks(study, PAIRS))
    units = independent_units(
        (meeting.team, evidence.turns.observed) for meeting, evidence, _ in talks if evidence.turns
    )
    talk = pd.concat([table for _, _, table in talks], ignore_index=True)
    ratings = ratings_of("social", study)
    rating = pd.Series(rated_segments(ratings, talk, study.settings.time.min_coverage))
    value = rating - rating.groupby(talk["start"]).transform("mean")
    return talk.assign(value=value, unit=units.numbers(talk["team"])).dropna(subset="value")


def without_backchannels(scheme: Codes) -> Codes:
    """Move backchannels from the scheme's social codes to its other codes."""
    social = tuple(code for code in scheme.social if code != _BACKCHANNEL)
    return Codes(social=social, task=scheme.task, other=(*scheme.other, _BACKCHANNEL))


def fit_norms(talk: pd.DataFrame, corpus: str) -> Norms:
    """Fit the model on `coded_talk` or `rated_talk`, and cross-validate its AUCs and ranges."""
    features, normed, credit = _FEATURES, _NORMED, _TEAMS_CREDIT
    if corpus == PAIRS:
        features, normed, credit = _PAIRS_FEATURES, [*_NORMED, "change_gap"], _PAIRS_CREDIT
    table, units = talk[features].to_numpy(), talk["unit"].to_numpy()
    labels = quartile_labels(talk["value"].to_numpy(), "social")
    folds = team_folds(units, np.c_[labels == 0, labels == 1].astype(float), _FOLDS, default_rng(0))
    held_out = np.zeros(len(table))
    for fold in np.unique(folds):
        test = folds == fold
        held_out[test] = _fit(table[~test], labels[~test]).score(table[test])[:, 0]
    aucs = _aucs(talk, labels, held_out, folds)
    if corpus == TEAMS:
        without = quartile_labels(talk["without"].to_numpy(), "social")
        aucs["auc_without_backchannels"] = _aucs(talk, without, held_out, folds)["auc_pooled"]
    decile = pd.qcut(held_out, 10, labels=False)
    ranges = (100 * talk["value"].rank(pct=True)).groupby(decile).quantile(np.array([0.05, 0.95]))
    model = _fit(table, labels)
    values = {SCORE: (model.score(table) - model.intercept)[:, 0]}
    values |= {name: talk[name].to_numpy() for name in normed}
    return Norms(
        credit=credit,
        teams=talk["team"].nunique(),
        meetings=talk["meeting"].nunique(),
        segments=len(talk),
        aucs=aucs,
        features=features,
        centre=_rounded(model.centre),
        scale=_rounded(model.scale),
        weights=_rounded(model.weights[:, 0]),
        percentiles={n: _rounded(np.nanpercentile(v, np.arange(101))) for n, v in values.items()},
        ranges=ranges.unstack().to_numpy().round(1).tolist(),
    )


def _talks(study: Study, corpus: str) -> Iterator[tuple[Meeting, Evidence, pd.DataFrame]]:
    """Yield each meeting that has turns, with the measures of its segments."""
    job = Job(study.settings, Cache(cache_folder()))
    for meeting in study.meetings:
        evidence = gather(meeting, job)[1]
        if evidence.turns:
            talk = pd.DataFrame(
                measured_talk(evidence.turns, evidence.start, evidence.end, corpus)[0]
            )
            yield meeting, evidence, talk.assign(meeting=meeting.name, team=meeting.team)


def _fit(table: FloatArray, labels: FloatArray) -> Linear:
    known = ~np.isnan(labels)
    return fit_logistic(table[known], labels[known, None], np.array([_PENALTY]))


def _aucs(
    talk: pd.DataFrame, labels: FloatArray, scores: FloatArray, folds: IntArray
) -> dict[str, Estimate]:
    """Compute the AUCs of held-out scores, with intervals over units."""
    units, meetings = talk["unit"].to_numpy(), pd.factorize(talk["meeting"])[0]
    known, count = ~np.isnan(labels), units.max() + 1
    held = HeldOut(labels[known], scores[known], units[known], meetings[known], folds[known])
    return {
        name: Estimate(*np.round(estimate(values, count), 3))
        for name, values in ranking_metrics(held, team_draws(count, 0)).items()
    }


def _rounded(values: FloatArray) -> list[float]:
    return list(values.round(_DECIMALS).tolist())


if __name__ == "__main__":
    parser = ArgumentParser(description="Fit a built-in model again.")
    parser.add_argument("study", type=Path)
    parser.add_argument("--pairs", action="store_true", help="fit the model of pairs")
    arguments = parser.parse_args()
    chosen, talk_of = (PAIRS, rated_talk) if arguments.pairs else (TEAMS, coded_talk)
    fitted = fit_norms(talk_of(read_study(arguments.study)), chosen)
    path = Path(__file__).with_name(f"{chosen}.json")
    path.write_text(fitted.model_dump_json() + "\n", encoding="utf-8")
    for metric, auc in fitted.aucs.items():
        print(f"{metric}: {auc.value} ({auc.low} to {auc.high})")
