"""A training epoch, beside the same network in eager fp32 with nothing cached. Inputs are noise."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import torch
from planted_streams import still_skeletons, streams
from stock import network as stock
from timed.bench import cpu
from timed.rows import Row, duration, faster

from teamsignals.core.settings import Network
from teamsignals.performance.network import training
from teamsignals.performance.network.backbone import FEATURES, pool_features
from teamsignals.performance.network.clips import draw, usable_starts
from teamsignals.performance.streams import CLIP, GRID, SAMPLE, STEPS, ClipCrops, Pool

BODY, FACE = 112, 64  # pixels of a crop
SETTINGS = Network(device="cpu")


def epoch(meetings, rng, *, eager):
    """The seconds and the loss of an epoch after the first."""
    blueprint, count = (
        training.blueprint_of(meetings, SETTINGS),
        SETTINGS.epoch_updates * SETTINGS.batch,
    )
    chosen = [meetings[number % len(meetings)] for number in range(count)]
    samples = [draw(own, usable_starts(own, blueprint), blueprint, rng) for own in chosen]
    network, labels = training._start(blueprint, samples[:16], 0.5, 0.1, 0), rng.random(count)
    optimiser = (stock.optimiser if eager else training._optimiser)(network)
    losses = []
    with stock.eager() if eager else nullcontext():
        for own in samples[: SETTINGS.batch], samples:
            seconds = cpu(
                lambda own=own: losses.append(
                    training._epoch(network, optimiser, own, labels, 0.1, 1)
                )
            )
    return seconds, losses[-1]


def both_ways(bench, meetings):
    (ours, loss), (theirs, same) = (
        epoch(meetings, bench.rng(), eager=way) for way in (False, True)
    )
    assert np.isclose(loss, same, rtol=0.01), "the stock network is not the same network"
    return ours, theirs


def backbone_seconds(rng, members):
    """For one clip of a team."""
    body, face = (rng.integers(0, 256, (STEPS, members, s, s, 3), np.uint8) for s in (BODY, FACE))
    clip = ClipCrops(body, face, np.ones((STEPS, members, 2), bool))
    _, once, thrice = (
        cpu(pool_features, [clip] * n, Network(device="cpu", views=1)) for n in (1, 1, 3)
    )
    return (thrice - once) / 2


def rows(bench):
    torch.set_num_threads(1)
    rng, frames = bench.rng(), 2 * SAMPLE * CLIP + 1
    for teams, members in bench.sizes((12, 3), (62, 6)):
        meetings = [
            streams(n, frames, members, skeletons=still_skeletons(rng, frames, members))
            for n in range(8)
        ]
        yield faster(f"an epoch on skeletons, teams of {members}", *both_ways(bench, meetings), 3)

        starts = np.arange(2 * SAMPLE) * CLIP
        features = rng.random(
            (SETTINGS.views, len(starts), STEPS, members, 2, FEATURES), np.float32
        )
        pool = Pool(starts, features=features.astype(np.float16))
        ours, theirs = both_ways(bench, [replace(own, pool=pool) for own in meetings])
        # The backbone would take an hour, so it is timed on a few clips and multiplied out.
        clip = backbone_seconds(rng, members)
        yield Row("the frozen backbone, a member's clip", duration(clip / members))
        ours += clip * teams * GRID * SETTINGS.views / SETTINGS.epochs
        theirs += clip * SETTINGS.epoch_updates * SETTINGS.batch * SAMPLE
        yield faster(f"with pictures, and a 50th of the pool of {teams} meetings", ours, theirs, 3)
