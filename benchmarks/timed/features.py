"""Features

The cohesion paper's features, from simulated signals. The stock way is a SciPy or scikit-learn call
for each pair and segment. Both ways must agree on the 660 features that need no random start.
"""

import numpy as np
import pandas as pd
from planted_signals import independent
from stock import features as stock
from timed.bench import cpu
from timed.rows import faster

import teamsignals
from teamsignals.core.evidence import Evidence
from teamsignals.core.samples import Samples, Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import ACCELERATION_RATE, VIDEO_RATE, make_signal
from teamsignals.core.signal_types import ACCELERATION, MOTION, PROSODY, TRAJECTORIES
from teamsignals.core.study import Meeting
from teamsignals.measure.tables.meeting import tabulate
from teamsignals.sensing.audio import prosody
from teamsignals.sensing.video import trajectories

VOICE_RATE = 100  # Hz
UNTESTED = Settings(chance={"surrogates": 0}, output={"features": "paper"})


def clustered(rng, count, dimensions):
    """Twelve overlapping clusters, so that four components take EM about as long as on speech."""
    centres = rng.normal(size=(12, dimensions))
    return centres[rng.integers(12, size=count)] + rng.normal(size=(count, dimensions))


def signals(rng, people, seconds):
    """One person speaks at a time, for 4 s and voiced half of it. Everyone moves half the time."""
    names = [f"P{number}" for number in range(people)]
    voices, shapes = {}, {}
    speaker = rng.integers(people, size=seconds // 4).repeat(4 * VOICE_RATE)
    for number, name in enumerate(names):
        time = np.flatnonzero((speaker == number) & (rng.random(len(speaker)) < 0.5)) / VOICE_RATE
        values = 150 + 10 * clustered(rng, len(time), len(prosody.CHANNELS))
        voices[name] = Series(time, values.astype(np.float32))
        moving = (rng.random(seconds) < 0.5).repeat(round(VIDEO_RATE))
        time = np.flatnonzero(moving).repeat(2) / VIDEO_RATE
        values = 0.2 + 0.08 * clustered(rng, len(time), len(trajectories.CHANNELS))
        shapes[name] = Series(time, values.clip(0, 1).astype(np.float16))
    axes = np.log(independent(rng, seconds, 3 * people, ACCELERATION_RATE)).reshape(-1, people, 3)
    badges = make_signal(axes, names, rate=ACCELERATION_RATE, channel=range(3))
    energy = independent(rng, seconds, people, VIDEO_RATE)
    motion = make_signal(energy, names, rate=VIDEO_RATE)
    observed = dict.fromkeys(names, np.array([[0.0, seconds]]))
    return Evidence(
        end=seconds,
        types=[ACCELERATION, MOTION, PROSODY, TRAJECTORIES],
        signals={"acceleration": badges, "motion": motion},
        samples={
            "prosody": Samples(voices, prosody.CHANNELS, VOICE_RATE, observed=observed),
            "trajectories": Samples(shapes, trajectories.CHANNELS, VIDEO_RATE, observed=observed),
        },
    )


def ours(evidence):
    return tabulate(Meeting("m", "t", ()), evidence, UNTESTED).tables.features


def stock_windowed(evidence):
    badges, motion = (evidence.signals[name].to_numpy() for name in ("acceleration", "motion"))
    found = stock.badge_features(np.moveaxis(badges, 0, -1), ACCELERATION_RATE)
    return found | stock.motion_features(motion.T, VIDEO_RATE)


def stock_mixtures(evidence):
    voices, shapes = (evidence.samples[name].people for name in ("prosody", "trajectories"))
    scaled = [(time, (v - v.mean(axis=0)) / v.std(axis=0)) for time, v in voices.values()]
    found = stock.mixture_features("prosody", scaled, VOICE_RATE, evidence.end)
    for cell in range(4):
        own = [(t, np.hsplit(v, 4)[cell].astype(np.float32)) for t, v in shapes.values()]
        found |= stock.mixture_features(
            f"trajectories.cell{cell + 1}", own, VIDEO_RATE, evidence.end
        )
    return found


def check(evidence):
    """Both ways give the same 720 columns, and the same values where no random start is used."""
    own, windowed = (
        ours(evidence).drop(columns=["meeting", "start", "end"]),
        stock_windowed(evidence),
    )
    assert set(own) == {*windowed, *stock_mixtures(evidence)}
    assert own.shape[1] == 720
    pd.testing.assert_frame_equal(own[list(windowed)], pd.DataFrame(windowed), atol=1e-6)


def rows(bench):
    rng = bench.rng()
    check(signals(rng, 3, 240))
    for people, minutes in bench.sizes((4, 20), (8, 20)):
        evidence, size = signals(rng, people, 60 * minutes), f"{people} people, {minutes} min"
        windowed, mixtures = cpu(stock_windowed, evidence), cpu(stock_mixtures, evidence)
        yield faster(
            f"720 features from signals, {size}", cpu(ours, evidence), windowed + mixtures, 25
        )
        study = bench.simulated(people=people, minutes=minutes, kinds=("motion", "acceleration"))
        cost = bench.command("analyze", study, "--features", "paper")
        yield faster("660 of them from files, with chance and a report: command", cost, windowed)
        seconds = bench.call(teamsignals.analyze, study, features="paper")
        yield faster("the same: Python", seconds, windowed)
