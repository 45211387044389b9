"""A training epoch, beside the same network in eager fp32. Inputs are noise."""

from contextlib import nullcontext

import numpy as np
import torch
from planted_streams import still_skeletons, streams
from stock import network as stock
from timed.bench import cpu
from timed.rows import faster

from teamsignals.core.settings import Network
from teamsignals.performance.network import training
from teamsignals.performance.network.clips import draw, usable_starts
from teamsignals.performance.streams import CLIP, SAMPLE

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
    optimiser = (stock.AdamW if eager else training._AdamW)(network)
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


def rows(bench):
    torch.set_num_threads(1)
    rng, frames = bench.rng(), 2 * SAMPLE * CLIP + 1
    for members in bench.sizes(3, 6):
        meetings = [
            streams(n, frames, members, skeletons=still_skeletons(rng, frames, members))
            for n in range(8)
        ]
        yield faster(f"an epoch on skeletons, teams of {members}", *both_ways(bench, meetings), 3)
