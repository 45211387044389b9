from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import plain_measures as plain
import pytest
from planted_meetings import evidence_of
from planted_signals import following, independent

from teamsignals.core import results
from teamsignals.core.dictionary import dictionary
from teamsignals.core.intervals import UNKNOWN, Intervals, union
from teamsignals.core.samples import Samples, Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import make_signal, runs
from teamsignals.core.signal_types import SampleLayout, SignalType, Summary, user_series
from teamsignals.core.study import Meeting
from teamsignals.core.terms import TEAM_TEST, Term
from teamsignals.measure.mixtures import mixture_measures
from teamsignals.measure.tables.meeting import tabulate
from teamsignals.measure.tables.signals import standardise_samples

PEOPLE = ("Ann", "Bo", "Cy")
PROSODY = ("intensity", "f0", "speech_rate", *(f"mfcc{i}" for i in range(1, 13)))


def run(evidence, threads=1, **settings):
    settings = Settings(**{"chance": {"surrogates": 49}, **settings})
    return tabulate(Meeting("m", "blue", ()), evidence, settings, threads)


def signal(values, people=PEOPLE, rate=15, **more):
    return make_signal(values, people, rate=rate, **more)


def intervals(spans, end):
    return Intervals.from_spans(
        {person: union(own) for person, own in spans.items()}, dict.fromkeys(spans, union([0, end]))
    )


def everything(people=PEOPLE, end=240.0):
    """Simulated evidence of every kind. The i-th person's data is the same under any name."""
    rng, count = np.random.default_rng(0), len(people)
    edges = np.r_[0, np.cumsum(rng.uniform(0.3, 6, 200))]
    spans = np.column_stack([edges[:-1], edges[1:] + 0.2]).clip(0, end)
    speaker = rng.integers(count, size=len(spans))
    nodding = independent(rng, end, count, 10) > 4

    def samples(channels, rate):
        time = np.arange(0, end, 1 / rate)
        series = {p: Series(time, rng.normal(100, 5, (len(time), len(channels)))) for p in people}
        return Samples(series, channels, rate, observed=dict.fromkeys(people, union([0, end])))

    axes = (
        rng.normal(size=(round(end * 20), count, 3)) * independent(rng, end, count, 20)[..., None]
    )
    return evidence_of(
        end=end,
        signals={
            "motion": signal(following(rng, end, np.arange(count) / 2.5, 0.7), people=people),
            "acceleration": signal(axes, people, 20, channel=list("xyz")),
            "lean": signal(independent(rng, end, count), people),
            "distance": signal(independent(rng, end, count), people),
        },
        samples={"prosody": samples(PROSODY, 5), "trajectories": samples(tuple(range(96)), 3)},
        turns=intervals({p: spans[speaker == i] for i, p in enumerate(people)}, end),
        events={
            "nods": intervals({p: runs(nodding[:, i]) / 10 for i, p in enumerate(people)}, end)
        },
    )


@pytest.fixture(scope="module")
def extended():
    return run(everything())


@pytest.fixture(scope="module")
def paper():
    return run(everything(), output={"features": "paper"})


def test_the_paper_set_has_720_features(paper):
    features = paper.tables.features.iloc[:, 3:]
    counts = features.columns.str.split(".").str[0].value_counts().to_dict()
    assert counts == {"acceleration": 640, "motion": 20, "prosody": 12, "trajectories": 48}
    assert features.shape == (2, 720)
    assert features.notna().all(axis=None)


def test_badge_features_equal_their_plain_twins(paper):
    axes = everything().signals["acceleration"].to_numpy()
    people = [plain.badge_windows(axes[:, i]) for i in range(3)]
    found = paper.tables.features.iloc[1]
    for channel in people[0]:
        windows = [plain.standardised(own[channel])[80:159] for own in people]
        pairs = pd.DataFrame([plain.five_measures(a, b) for a, b in combinations(windows, 2)])
        for measure, values in pairs.items():
            expected = [values.min(), values.max(), values.median(), values.std(ddof=0)]
            names = [
                f"acceleration.{channel}.{measure}.{s}" for s in ("min", "max", "median", "sd")
            ]
            assert found[names].tolist() == pytest.approx(expected)


def test_the_extended_set_adds_to_the_paper_set(paper, extended):
    features = extended.tables.features
    pd.testing.assert_frame_equal(features[paper.tables.features.columns], paper.tables.features)
    assert {
        "turns.silence.team",
        "turns.speaking_share.sd",
        "turns.follows.max",
        "motion.lagged_correlation.median",
        "motion.eigenvalue_share.team",
        "motion.mimicry_max_first.min",
        "acceleration.x_band2.correlation.sd",
        "pose.lean.correlation.max",
        "pose.distance.mean.min",
        "nods.rate.median",
        "prosody.relative_synchrony.median",
        "cross.speech_with_nods.correlation.median",
        "cross.motion_with_lean.correlation.median",
    } <= set(features)


def test_the_dictionary_explains_every_measure_and_feature(extended):
    tables = extended.tables
    entries = dictionary(tables.features.columns)
    features = entries[entries.table == "features"]
    assert features.name.tolist() == tables.features.columns[3:].tolist()
    assert (features[["title", "meaning", "unit", "direction"]] != "").all(axis=None)
    for name in ("people", "pairs", "teams"):
        listed = entries[entries.table.str.contains(name)].name
        assert set(getattr(tables, name).measure) <= set(listed)


def test_the_tables_hold_what_the_contract_names(extended):
    tables = extended.tables
    for table, columns in (
        (tables.turns, results.TURN_COLUMNS),
        (tables.people, results.PEOPLE_COLUMNS),
        (tables.pairs, results.PAIR_COLUMNS),
        (tables.teams, results.TEAM_COLUMNS),
    ):
        assert tuple(table) == tuple(columns)
        assert not table.drop(columns="value", errors="ignore").duplicated().any()
    assert (tables.pairs.person_a < tables.pairs.person_b).all()
    assert "distance" not in set(tables.pairs.signal)
    assert set(tables.pairs.query("signal == 'acceleration'").channel) == {"magnitude_mean"}
    assert tables.pairs.query("signal in ['turns', 'prosody'] or measure == 'lag'").p.isna().all()
    test = tables.teams[(tables.teams[list(TEAM_TEST)] == pd.Series(TEAM_TEST)).all(axis=1)]
    assert test.signal.tolist() == ["acceleration", "lean", "motion", "nods"]
    assert test.set_index("signal").p["motion"] == 1 / 50
    assert tables.segments.iloc[1, :5].tolist() == ["m", "blue", 120, 240, 3]
    assert extended.people == list(PEOPLE)


def test_every_channel_is_written_and_tested_on_request():
    evidence = evidence_of(end=240, signals={"acceleration": everything().signals["acceleration"]})
    pairs = run(evidence, output={"features": "paper", "channels": True}).tables.pairs
    assert pairs.query("measure == 'mimicry'").groupby("channel").p.count().tolist() == [9] * 32


@pytest.mark.parametrize("names", [("Cy", "Ann", "Bo"), ("z", "y", "x")])
def test_no_feature_or_team_figure_depends_on_names_or_threads(extended, names):
    renamed = run(everything(names), threads=2).tables
    for table in ("features", "teams", "segments"):
        expected = getattr(extended.tables, table)
        pd.testing.assert_frame_equal(getattr(renamed, table), expected, rtol=1e-9)


def test_cross_modal_features_pair_each_person_with_every_other(extended):
    signals = everything().signals
    motion, lean = (
        [plain.window_means(own, 15)[:79] for own in signals[name].to_numpy().T]
        for name in ("motion", "lean")
    )
    expected = [plain.pearson(motion[a], lean[b]) for a, b in permutations(range(3), 2)]
    found = extended.tables.features["cross.motion_with_lean.correlation.median"][0]
    assert found == pytest.approx(np.median(expected))


def test_events_give_shares_rates_and_a_lag():
    starts = np.cumsum(np.random.default_rng(1).uniform(2, 9, 40))
    spans = np.column_stack([starts, starts + 0.55])
    nods = intervals({"Ann": spans + 0.7, "Bo": spans, "Cy": []}, 240)
    result = run(evidence_of(end=240, events={"nods": nods}), chance={})
    people = result.tables.people.query("scope == 'meeting'").set_index(["person", "measure"]).value
    assert people["Bo"].to_dict() == pytest.approx({"share": 22 / 240, "rate": 10})
    assert people["Cy"].tolist() == [0, 0]
    assert result.tables.pairs.query("measure == 'lag'").value.iloc[0] == pytest.approx(-0.7)
    assert "Nothing changes in the signal of Cy" in result.notes[0].text


def test_a_directed_measure_says_who_follows_whom():
    order = {
        p: [[9 * k + 3 * i, 9 * k + 3 * i + 2.8] for k in range(9)] for i, p in enumerate("cba")
    }
    pairs = run(evidence_of(end=81, turns=intervals(order, 81))).tables.pairs
    follows = pairs.query("scope == 'meeting' and person_b == 'b'").set_index("measure").value
    assert follows[["follows_a_to_b", "follows_b_to_a"]].tolist() == pytest.approx([0, 9 / 26])


def test_a_voice_has_a_pitch(extended):
    f0 = everything().samples["prosody"].people["Bo"].values[600:, 1]
    rows = extended.tables.people.query("signal == 'prosody' and person == 'Bo' and start == 120")
    found = rows.set_index("measure").value[["f0_median", "f0_sd"]]
    assert found.tolist() == pytest.approx([np.median(f0), np.std(12 * np.log2(f0 / 440))])


def test_a_mixture_measure_of_the_meeting_is_the_mean_of_its_segments(extended):
    prosody = standardise_samples(everything().samples["prosody"], ["f0"])
    segments = np.array([[0, 120], [120, 240]])
    expected = mixture_measures(list(prosody.people.values()), 5, segments, Settings())
    rows = extended.tables.pairs.query("signal == 'prosody' and person_a == 'Bo'")
    for measure, matrices in expected.items():
        first, second = matrices[:, 1, 2]
        found = rows[rows.measure == measure].value.tolist()
        assert found == pytest.approx([(first + second) / 2, first, second])


def test_segments_start_with_the_meeting_and_count_who_is_there():
    values = independent(np.random.default_rng(2), 400, 3)
    values[: 130 * 15, 2] = np.nan
    late = run(evidence_of(start=40, end=350, signals={"motion": signal(values)}))
    assert late.tables.segments.iloc[:, 2:].to_numpy() == pytest.approx(
        np.array([[40, 160, 2, 0.75], [160, 280, 3, 1], [280, 350, 3, 1]])
    )
    cut = run(evidence_of(end=310, signals={"motion": signal(values[600:5250])}))
    pd.testing.assert_frame_equal(*(r.tables.pairs.loc[:, "person_a":] for r in (late, cut)))
    assert late.curves.time.between(40, 350).all()
    curve = late.curves.query("person == 'Ann'").value
    assert curve.mean() == pytest.approx(values[600:5250, 0].mean(), rel=0.01)


def test_unmatched_voices_and_seats_are_not_counted_twice():
    evidence = evidence_of(
        end=240,
        signals={"motion": everything().signals["motion"]},
        turns=everything(list("xyz")).turns,
    )
    tables = run(evidence).tables
    assert tables.segments.people.tolist() == [3, 3]
    assert tables.features["cross.speech_with_motion.correlation.max"].isna().all()


def test_captions_give_shares_and_an_unknown_voice_gives_silence():
    evidence = evidence_of(
        end=100,
        turns=intervals({UNKNOWN: [0, 80]}, 100),
        captions=intervals({"Ann": [0, 60], "Bo": [60, 80]}, 100),
    )
    tables = run(evidence).tables
    shares = tables.people.query("scope == 'meeting'")
    assert shares[["measure", "value"]].to_numpy().tolist() == [
        ["speaking_share", 0.75],
        ["speaking_share", 0.25],
    ]
    assert tables.features["turns.silence.team"].item() == pytest.approx(0.2)
    assert tables.pairs.empty


def test_a_users_signal_never_takes_the_name_of_another():
    lean, nods = everything().signals["lean"], everything().events["nods"]
    signals = {user_series(name): lean for name in ("nods", "turns", "h.r", "h_r")}
    result = run(evidence_of(end=240, signals=signals, events={"nods": nods}))
    assert set(result.tables.pairs.signal) == {
        "nods",
        "nods_events",
        "turns_series",
        "h.r",
        "h_r_series",
    }
    assert result.tables.features.columns.str.endswith(".mimicry.min").sum() == 5


@pytest.mark.parametrize(
    ("people", "end", "words"),
    [
        (PEOPLE[:1], 130, "Only one person"),
        (PEOPLE, 100, "too short to test"),
        (PEOPLE, 10, "shorter than half a segment"),
        (PEOPLE, 2, "5 s of samples"),
        (PEOPLE, 0.1, "shorter than half a segment"),
    ],
)
def test_small_meetings_give_whole_tables_and_say_what_is_lacking(extended, people, end, words):
    result = run(everything(people, end))
    assert any(words in note.text for note in result.notes)
    assert result.tables.features.columns.equals(extended.tables.features.columns)
    assert (
        result.tables.people.query("scope == 'meeting' and measure == 'mean'").value.notna().all()
    )
    for table in ("people", "pairs", "teams", "segments"):
        assert getattr(result.tables, table).dtypes.equals(getattr(extended.tables, table).dtypes)


def test_signals_with_nothing_in_them_give_empty_figures():
    evidence = everything()
    blank = {name: own.copy(data=own.to_numpy() * np.nan) for name, own in evidence.signals.items()}
    nobody = Intervals.from_spans({}, {})
    result = run(replace(evidence, signals=blank, samples={}, turns=None, events={"nods": nobody}))
    assert result.tables.pairs.value.isna().all()
    assert (result.tables.people.coverage == 0).all()
    assert result.tables.segments.people.tolist() == [0, 0]
    assert any("withheld for Ann, Bo and Cy" in note.text for note in result.notes)


def test_no_evidence_gives_empty_tables():
    result = run(evidence_of(end=240))
    assert result.tables.pairs.empty
    assert result.tables.features.shape == (2, 3)
    assert "holds no" in result.notes[0].text


def test_the_cuts_of_a_real_pair_are_not_synchrony(data):
    values = np.loadtxt(data / "desert" / "motion" / "d114.txt")
    assert np.corrcoef(values.T)[0, 1] == pytest.approx(0.73, abs=0.01)
    evidence = evidence_of(
        end=len(values) / 25, signals={"motion": signal(values, people=["a", "b"], rate=25)}
    )
    result = run(evidence)
    assert abs(result.tables.pairs.query("measure == 'correlation'").value.iloc[0]) < 0.15
    assert result.notes[0].text.startswith("Left out 2 brief bursts")


@pytest.mark.parametrize(("width", "groups"), [(1, ("",)), (7, ("",)), (6, ("left", "right"))])
def test_samples_of_any_width_are_compared_summarised_and_explained(width, groups):
    term = Term("Gaze angle", "Mean angle of the gaze.", "degrees", "further right")
    gaze = SignalType(
        name="gaze",
        title="Gaze",
        meaning="Where the eyes point.",
        unit="degrees",
        modality="gaze",
        source_kinds=("video",),
        form="samples",
        layout=SampleLayout(
            standardised=False, groups=groups, summaries=(Summary("angle", "c0", "mean", term),)
        ),
    )
    rng, time = np.random.default_rng(0), np.arange(0, 240, 0.2)
    centres = dict(zip("abc", (0, 0, 4), strict=True))
    people = {p: Series(time, rng.normal(c, 1, (len(time), width))) for p, c in centres.items()}
    channels, observed = tuple(f"c{i}" for i in range(width)), dict.fromkeys("abc", union([0, 240]))
    result = run(
        evidence_of(end=240, samples={gaze: Samples(people, channels, 5, observed=observed)})
    )
    tables = result.tables

    angles = tables.people.query("scope == 'meeting' and measure == 'angle'")
    assert angles.value.tolist() == pytest.approx(list(centres.values()), abs=0.1)
    likeness = tables.pairs.query("scope == 'meeting' and measure == 'synchrony'")
    assert set(likeness.channel) == set(groups)
    for _, pairs in likeness.groupby("channel"):
        assert pairs.set_index(["person_a", "person_b"]).value.idxmax() == ("a", "b")
    entries = dictionary(tables.features.columns, result.types.values())
    assert entries.query("table == 'people' and signal == 'gaze'").title.tolist() == ["Gaze angle"]
    features = entries.query("table == 'features'").set_index("name")
    assert features.index.tolist() == tables.features.columns[3:].tolist()
    assert features.title["gaze.angle.max"] == "Gaze: Gaze angle, maximum"
