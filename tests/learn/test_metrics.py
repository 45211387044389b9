import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as theirs

from teamsignals.learn import metrics
from teamsignals.learn.validation import team_draws

RNG = np.random.default_rng(0)
MEETING = np.sort(RNG.integers(24, size=600))
TEAM, LABEL = MEETING // 2, RNG.integers(2, size=600).astype(float)
CHANCE = (0.3 * LABEL + 0.7 * RNG.random(600)).round(1)  # with many ties
HELD = metrics.HeldOut(LABEL, CHANCE, TEAM, MEETING, TEAM % 3)
DRAWS = team_draws(12, seed=0, resamples=2)


@pytest.mark.parametrize("draw", range(3))
def test_a_resample_equals_scikit_learn_on_the_teams_drawn(draw):
    rows = np.repeat(np.arange(600), DRAWS[draw][TEAM].astype(int))
    label, chance, _, meeting, fold = (column[rows] for column in HELD)
    found = {}
    for kind in (metrics.ranking_metrics, metrics.probability_metrics, metrics.regression_metrics):
        found |= {name: values[draw] for name, values in kind(HELD, DRAWS).items()}

    def auc(own):
        return theirs.roc_auc_score(label[own], chance[own])

    meetings = [meeting == m for m in set(meeting)]
    pairs = [
        label[m].sum() * (1 - label[m]).sum() / DRAWS[draw][meeting[m][0] // 2] for m in meetings
    ]
    bins = np.minimum((chance * 10).astype(int), 9)
    assert found == pytest.approx(
        {
            "auc": np.mean([auc(fold == f) for f in set(fold)]),
            "auc_pooled": theirs.roc_auc_score(label, chance),
            "auc_within": np.average([auc(own) for own in meetings], weights=pairs),
            "precision": theirs.precision_score(label, chance >= 0.5),
            "recall": theirs.recall_score(label, chance >= 0.5),
            "f1": theirs.f1_score(label, chance >= 0.5),
            "brier": theirs.brier_score_loss(label, chance),
            "ece": np.abs(np.bincount(bins, chance - label)).sum() / len(rows),
            "mae": theirs.mean_absolute_error(label, chance),
            "rmse": theirs.root_mean_squared_error(label, chance),
            "r2": theirs.r2_score(label, chance),
        }
    )


def test_a_fold_or_a_meeting_of_one_class_has_no_auc():
    held = metrics.HeldOut(TEAM % 2.0, CHANCE, TEAM, MEETING, TEAM % 2)
    found = metrics.ranking_metrics(held, DRAWS)
    assert np.isnan([found["auc"], found["auc_within"]]).all()


def test_the_roc_curve_encloses_the_auc():
    rates = np.linspace(0, 1, 2001)
    area = np.trapezoid(metrics.roc_curve(LABEL, CHANCE, rates), rates)
    assert area == pytest.approx(theirs.roc_auc_score(LABEL, CHANCE), abs=1e-4)


def test_spearman_is_the_usual_one_in_a_single_fold_and_ignores_a_folds_offset():
    whole = HELD._replace(fold=np.zeros_like(HELD.fold))
    expected = spearmanr(HELD.label, HELD.prediction).statistic
    assert metrics.spearman_within_folds(whole, DRAWS)[0] == pytest.approx(expected)
    training_means = np.array([HELD.label[HELD.fold != fold].mean() for fold in HELD.fold])
    assert spearmanr(HELD.label, training_means).statistic < 0
    assert metrics.spearman_within_folds(HELD._replace(prediction=training_means), DRAWS)[0] == 0
