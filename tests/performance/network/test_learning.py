"""A signal is planted in one stream of a simulated study, learned, and found again."""

from dataclasses import replace

import numpy as np
import pytest
from planted_streams import RIGHT_HAND, noise_crops, still_skeletons, streams
from scipy.ndimage import gaussian_filter1d

from teamsignals.core.settings import Network
from teamsignals.performance.network.backbone import pool_features
from teamsignals.performance.network.explanation import explain
from teamsignals.performance.network.prediction import predict
from teamsignals.performance.network.training import fit
from teamsignals.performance.streams import CLIP, Pool, pool_starts

QUICK = Network(
    width=16,
    latents=8,
    batch=4,
    epochs=4,
    epoch_updates=20,
    learning_rate=5e-3,
    views=1,
    device="cpu",
)
CLIPS = 8


def error_ratio(trained, meetings, labels):
    """The MAE as a share of that of always predicting the middle."""
    return np.abs(predict(trained, meetings) - labels).mean() / np.abs(labels - 0.5).mean()


def coordinated(name, coupling, rng, *, apart=False):
    """Everyone moves a hand equally much. A share of its pace is the team's, up to 2 s late."""
    size, frames = rng.integers(3, 5), 1800
    drives = gaussian_filter1d(rng.standard_normal((size + 1, frames)), 3)
    skeletons = still_skeletons(rng, frames, size)
    for member in range(size):
        late = np.roll(drives[-1], rng.integers(frames if apart else 31))
        drive = coupling**0.5 * late + (1 - coupling) ** 0.5 * drives[member]
        angle = np.cumsum(0.3 * np.logaddexp(0, 5 * drive))[:, None]
        skeletons[:, member, RIGHT_HAND, :2] += 0.2 * np.stack([np.cos(angle), np.sin(angle)], -1)
    return streams(name, frames, size, skeletons=skeletons)


def with_looks(meeting, rng):
    """Add pictures that tell who is who, and nothing else."""
    starts, size = pool_starts(meeting.frames), len(meeting.people)
    stills = rng.standard_normal((size, 1, 2, 512)) + 0.5 * rng.standard_normal((size, 8, 2, 512))
    shown = rng.integers(8, size=(1, len(starts), 16, size))
    features = np.maximum(stills, 0).astype(np.float16)[np.arange(size), shown]
    return replace(meeting, pool=Pool(starts, features=features))


def test_coordination_is_learned_beside_useless_pictures_in_a_latent_that_does_not_collapse():
    rng, labels, unseen = (
        np.random.default_rng(0),
        np.linspace(0.05, 0.95, 24),
        np.linspace(0.05, 0.95, 6),
    )
    looks = np.random.default_rng(1)
    trained = fit(
        [with_looks(coordinated(i, c, rng), looks) for i, c in enumerate(labels)],
        labels,
        QUICK.model_copy(update={"epochs": 6, "validate_every": 6}),
    )
    meetings = [with_looks(coordinated(0, c, rng), looks) for c in unseen]
    assert error_ratio(trained, meetings, unseen) < 0.5
    assert error_ratio(trained, [coordinated(0, c, rng, apart=True) for c in unseen], unseen) > 0.9
    latents = explain(trained, meetings[3]).latents.reshape(-1, 8)
    spreads = np.linalg.svd(latents - latents.mean(axis=0), compute_uv=False) / len(latents) ** 0.5
    assert spreads[2] > max(0.05, 0.1 * spreads[0])


@pytest.fixture(scope="module")
def portraits():
    """Backbone features of 12 plain member clips, then 12 with a red patch: (24, step, 2, 512)."""
    crops = noise_crops(np.random.default_rng(0), 24, pixels=24)
    crops.body[:, 12:, 6:18, 6:18] = 220, 30, 30
    crops.seen[..., 1] = False
    return pool_features([crops], QUICK)[0, 0].swapaxes(0, 1)


def marked(name, marks, stream, portraits, rng):
    """Three people with skeletons, pictures and voices. `stream` shows `marks` (clip, member)."""
    frames, during = CLIPS * CLIP, np.repeat(marks, CLIP, axis=0)
    skeletons, signals = (
        still_skeletons(rng, frames, 3),
        rng.standard_normal((frames, 3, 1), np.float32),
    )
    waving = 0.2 * np.sin(np.arange(frames) / 2)[:, None] * during
    skeletons[:, :, RIGHT_HAND, 0] += (stream == "skeletons") * waving[..., None]
    signals[..., 0] += (stream == "signals") * 4 * during
    shown = portraits[rng.integers(12, size=marks.shape) + 12 * marks * (stream == "pixels")]
    pool = Pool(np.arange(CLIPS) * CLIP, features=shown.swapaxes(1, 2)[None])
    attributes = rng.random(1, np.float32)
    return streams(
        name,
        frames,
        3,
        start=100.0,
        attributes=attributes,
        skeletons=skeletons,
        signals=signals,
        pool=pool,
    )


@pytest.mark.parametrize(
    ("stream", "field"), [("pixels", "pool"), ("skeletons", "skeletons"), ("signals", "signals")]
)
def test_a_signal_in_one_stream_is_learned_there_and_traced_to_its_member_and_moment(
    portraits, stream, field
):
    rng = np.random.default_rng(0)

    def study(counts):
        """The label rises with the number of clips in which someone is marked."""
        marks = np.zeros((len(counts), CLIPS, 3), bool)
        for own, count in zip(marks, counts, strict=True):
            own[rng.permutation(CLIPS)[:count], rng.integers(3, size=count)] = True
        meetings = [marked(i, own, stream, portraits, rng) for i, own in enumerate(marks)]
        return meetings, 0.2 + 0.15 * np.array(counts)

    trained = fit(
        *study([0, 1, 2, 3, 4] * 8),
        QUICK.model_copy(update={"epochs": 3}),
        validation=np.arange(40) < 3,
    )
    meetings, labels = study([0, 1, 3, 4])
    assert error_ratio(trained, meetings, labels) < 0.5
    # The two extremes, with that stream alone exchanged, exchange their places.
    ends = meetings[0], meetings[-1]
    swapped = [replace(a, **{field: getattr(b, field)}) for a, b in (ends, ends[::-1])]
    assert error_ratio(trained, swapped, labels[[-1, 0]]) < 0.5

    marks = np.zeros((CLIPS, 3), bool)
    marks[5, 1] = True
    meeting = marked("new", marks, stream, portraits, rng)
    found = explain(trained, meeting)
    clip, member = np.unravel_index(found.contributions.argmax(), found.contributions.shape)
    assert (member, found.times[clip, 0]) == (1, pytest.approx(100 + 5 * CLIP / 15))
    assert found.score == pytest.approx(predict(trained, [meeting])[0], abs=1e-5)


def test_a_signal_in_pictures_that_never_changes_is_learned_in_spite_of_centring():
    rng = np.random.default_rng(0)
    mark = rng.standard_normal(512)

    def study(labels):
        for name, label in enumerate(labels):
            looks = rng.random((2, 2, 512)) + label * mark
            features = looks + rng.random((1, CLIPS, 16, 2, 2, 512))
            pool = Pool(np.arange(CLIPS) * CLIP, features=features.astype(np.float16))
            yield streams(name, CLIPS * CLIP, 2, pool=pool)

    labels, unseen = np.linspace(0.1, 0.9, 20), np.linspace(0.1, 0.9, 4)
    trained = fit(list(study(labels)), labels, QUICK.model_copy(update={"epochs": 2}))
    assert error_ratio(trained, list(study(unseen)), unseen) < 0.5
