import numpy as np
import pytest
from numpy.random import default_rng

from teamsignals.core.settings import Network, Performance
from teamsignals.performance.baselines import Inputs, Profile, Vocabulary
from teamsignals.performance.evaluation import Evaluation, measure_rounds, skill_of
from teamsignals.performance.fits import Fitted
from teamsignals.performance.skill import skill_p_values
from teamsignals.performance.stacking import stack_weights
from teamsignals.performance.validation import Round, candidates, most_epochs


def inputs_of(features):
    return Inputs(np.ones((len(features), 1)), features)


def validated(labels, teams, features, networks=(), network=None, folds=5, **options):
    """A round in which `network`, a function of a fit, stands in for training."""
    round_ = Round(labels, teams, 0, folds, list(networks), [], **options)

    def trained(fits):
        return (Fitted(np.where(fit.train, np.nan, network(fit)), []) for fit in fits)

    round_.take_inner(trained(round_.inner_fits()))
    round_.take_outer(trained(round_.outer_fits()), inputs_of(features))
    return round_


def measured(round_, features):
    p_values = {"performance": skill_of([round_], inputs_of(features), 199)}
    table = measure_rounds(Evaluation({"performance": [round_]}, p_values))
    return table.set_index(["model", "metric"])


def ratio(round_, model="selected"):
    errors = {
        name: np.abs(values - round_.labels).mean() for name, values in round_.held_out.items()
    }
    return errors[model] / errors["mean"]


def test_features_that_tell_only_the_team_show_no_skill():
    ratios = []
    for rng in map(default_rng, range(5)):
        teams = np.arange(24).repeat(3)
        features = rng.normal(size=(24, 30))[teams]
        ratios.append(ratio(validated(rng.random(24)[teams], teams, features)))
    assert min(ratios) > 0.93
    assert np.mean(ratios) == pytest.approx(1, abs=0.04)


def test_a_real_signal_is_selected_and_its_intervals_hold():
    rng = default_rng(0)
    labels = rng.random(150)
    features = labels[:, None] + rng.normal(0, 0.15, (150, 4))
    round_ = validated(labels, np.arange(150), features)
    assert min(weights["features"] for weights in round_.weights) > 0.7
    metrics = measured(round_, features)
    assert metrics.loc[("selected", "permutation_p"), "value"] == 1 / 200
    assert metrics.loc[("selected", "mae_ratio"), "high"] < 0.4
    assert metrics.loc[("selected", "mae_ratio"), "value"] == pytest.approx(ratio(round_))
    assert metrics.loc[("selected", "coverage"), "value"] == pytest.approx(0.9, abs=0.04)


def test_nothing_chosen_for_a_fold_depends_on_its_labels():
    rng = default_rng(1)
    labels, noise = rng.random(40), rng.normal(0, 0.2, (2, 40))
    features, networks = (labels + noise[0])[:, None], [Network(latents=4), Network(latents=8)]

    def run(given):
        round_ = Round(labels, np.arange(40), 0, 5, networks, [])
        round_.labels = given(round_.folds)  # after the folds are dealt

        def trained(fits):
            for fit in fits:
                guess = labels + noise[1] * fit.settings.latents / 8 + fit.labels[fit.train].mean()
                yield Fitted(np.where(fit.train, np.nan, guess - 0.5), [])

        round_.take_inner(trained(round_.inner_fits()))
        round_.take_outer(trained(round_.outer_fits()), Inputs(np.ones((40, 1)), features))
        return round_

    plain, spoiled = run(lambda folds: labels), run(lambda f: np.where(f == 0, 1 - labels, labels))
    assert (plain.weights[0], plain.margins[0]) == (spoiled.weights[0], spoiled.margins[0])
    assert plain.margins[1] != spoiled.margins[1]
    for model, values in plain.held_out.items():
        assert np.array_equal(values[plain.folds == 0], spoiled.held_out[model][plain.folds == 0])


def test_only_inner_fits_are_shortened_and_the_epochs_of_all_are_foreseen():
    settings = Performance(network=Network(epochs=7))
    round_ = Round(np.linspace(0, 1, 30), np.arange(30), 0, 5, candidates(settings, True), [])
    inner, outer = (
        [fit.settings.epochs for fit in fits] for fits in (round_.inner_fits(), round_.outer_fits())
    )
    assert (set(inner), set(outer)) == ({4}, {7})
    assert most_epochs(settings, 1, ablations=False, search=True) == sum(inner + outer)


def test_the_search_finds_the_network_with_the_least_error():
    rng = default_rng(2)
    labels, noise = rng.random(30), rng.normal(size=30)
    networks = candidates(Performance(), search=True)

    def network(fit):
        best = (fit.settings.main_weight, fit.settings.latents) == (0.9, 64)
        return labels + noise * (0.01 if best else 0.3)

    round_ = validated(labels, np.arange(30), np.zeros((30, 0)), networks, network)
    assert len(networks) == 6
    assert max(ratio(round_, "network"), ratio(round_)) < 0.1


def test_two_models_with_independent_errors_share_the_weight_and_noise_gets_none():
    rng = default_rng(3)
    labels = rng.random(60)
    held_out = {name: labels + rng.normal(0, 0.1, 60) for name in ("features", "network")}
    held_out |= {"mean": np.full(60, 0.5), "attributes": rng.random(60)}
    weights = stack_weights(held_out, labels, np.arange(60))
    assert weights.pop("attributes", 0) < 0.1
    assert weights == pytest.approx({"features": 0.47, "network": 0.47}, abs=0.12)


def test_one_informative_feature_among_sixty_is_found_and_claimed():
    ratios, claims = [], []
    for rng in map(default_rng, range(12)):
        features = rng.normal(size=(62, 60))
        labels = 0.5 + 0.1 * (0.55 * features[:, 7] + 0.835 * rng.normal(size=62))
        round_ = validated(labels, np.arange(62), features)
        ratios.append(ratio(round_))
        claims.append(skill_of([round_], inputs_of(features), 199)["selected"] < 0.05)
    assert np.mean(ratios) < 0.92
    assert sum(claims) >= 9


def test_people_who_recur_within_groups_do_not_pass_for_skill():
    pairs = np.array([(8 * g + a, 8 * g + b) for g in range(6) for a in range(8) for b in range(a)])
    claims = 0
    for rng in map(default_rng, range(40)):
        met = rng.permutation(pairs)
        table = rng.normal(size=(48, 21))[met].sum(axis=1) + rng.normal(size=(len(met), 21))
        p_values = skill_p_values(
            inputs_of(table[:, 1:]), table[:, 0], met[:, 0] // 8, None, permutations=99, seed=0
        )
        claims += p_values["selected"] < 0.05
    assert claims <= 5


@pytest.mark.parametrize("folds", [5, 40])
def test_a_constant_has_no_skill_and_no_rank_on_a_rare_outcome(folds):
    labels, features = (np.arange(40) % 5 == 0).astype(float), np.zeros((40, 0))
    round_ = validated(
        labels, np.arange(40), features, [Network()], lambda fit: 0, folds=folds, probabilities=True
    )
    metrics = measured(round_, features)["value"]
    assert metrics["network", "mae_ratio"] < 0.7  # which is why MAE cannot be the judge
    assert metrics["network", "permutation_p"] == metrics["selected", "permutation_p"] == 1
    assert (metrics["mean", "spearman"], metrics["mean", "auc"]) == (0, 0.5)
    assert metrics["mean", "brier"] == pytest.approx(0.16, abs=0.01)


def test_a_network_with_modest_skill_is_claimed_and_weighted():
    rng = default_rng(4)
    labels, features = rng.normal(0.5, 0.1, 62), rng.normal(size=(62, 10))
    guess = labels + rng.normal(0, 0.13, 62)  # r is about 0.6, and its error exceeds the mean's
    round_ = validated(labels, np.arange(62), features, [Network()], lambda fit: guess)
    assert ratio(round_) < 0.95 < 1 < ratio(round_, "network")
    assert measured(round_, features)["value"]["selected", "permutation_p"] < 0.05


def test_attributes_are_one_hot_and_unknown_where_not_given():
    profiles = [
        Profile(2, "Quiz", ("lead", "scribe")),
        Profile(4, "quiz", ()),
        Profile(4, "race", ()),
    ]
    words = Vocabulary.of(profiles)
    values = dict(zip(words.names, words.encode(Profile(4, "QUIZ", ("Lead",))), strict=True))
    assert values == {
        **{"team size": 1, "team size: 2": 0, "team size: 4": 1},
        **{"task: Quiz": 1, "task: race": 0},
        **{"role: lead": 0.25, "role: scribe": 0},
    }
    np.testing.assert_equal(words.encode(Profile(3, "", ())), [0.75] + [np.nan] * 6)
    assert list(words.unknown_attributes(Profile(3, "essay", ("lead",)))) == [
        "The model knows no task type essay; it knows Quiz and race."
    ]
