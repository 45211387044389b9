"""Explain a meeting's score: SHAP values, attention, fusion gates, and occlusion of members.

SHAP values are estimated by sampling permutations of the latents and attributes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from teamsignals.core.errors import InputError
from teamsignals.core.signal import VIDEO_RATE, FloatArray, IntArray
from teamsignals.measure.moments import mean, ratio
from teamsignals.performance.blueprint import Blueprint, PictureUse
from teamsignals.performance.network.batches import Batch, collate
from teamsignals.performance.network.clips import Sample, readings, weighted_grids
from teamsignals.performance.network.model import Members, Output, PerformanceHead, TeamNetwork
from teamsignals.performance.network.prediction import batches_of, calibrated, restore
from teamsignals.performance.results import Explanation, Trained
from teamsignals.performance.streams import CLIP, SAMPLE, STEP, STEPS, Streams

_PERMUTATIONS = 48  # over all of a meeting's samples, by convention; each is also used reversed
_STREAM_OF_TERM = {"team": "ind", "seq": "frame"}  # the others bear their stream's name, or use all


class _Grid(NamedTuple):
    """The samples that a meeting's score averages, and the distinct clips in them.

    A short meeting's samples are filled up with repeated clips, which count once here.
    """

    samples: list[Sample]
    weights: FloatArray  # (sample,): shares of the score
    starts: IntArray  # (clip,): first frames, in time order
    clips: IntArray  # (sample × SAMPLE,): which of `starts` each is
    shares: FloatArray  # (sample × SAMPLE,): its sample's weight, split among the clip's repeats

    @classmethod
    def of(cls, meeting: Streams, blueprint: Blueprint, use: PictureUse) -> "_Grid":
        samples, weights, starts, shares = [], [], [], []
        for weight, grid in weighted_grids(readings(meeting, blueprint), use):
            dealt = [int(start) for sample in grid for start in sample.starts]
            repeats = Counter(dealt)
            samples += grid
            weights += [weight / len(grid)] * len(grid)
            starts += dealt
            shares += [weight / len(grid) / repeats[start] for start in dealt]
        distinct, clips = np.unique(np.array(starts, np.int64), return_inverse=True)
        return cls(samples, np.array(weights), distinct, clips, np.array(shares))

    def total(self, values: FloatArray) -> FloatArray:
        """Add (sample × SAMPLE, ...) up by clip, as parts of the score: (clip, ...)."""
        sums = np.zeros((len(self.starts), *values.shape[1:]))
        np.add.at(sums, self.clips, (values.T * self.shares).T)
        return sums

    def average(self, values: FloatArray) -> FloatArray:
        """Average the known values of (sample × SAMPLE, ...) by clip: (clip, ...)."""
        return ratio(self.total(np.nan_to_num(values)), self.total(np.isfinite(values) * 1.0))


@torch.no_grad()
def explain(trained: Trained, meeting: Streams, *, occlude: bool = True) -> Explanation:
    """Explain the score that `predict` gives, on the same clips.

    Occlusion takes most of the time. Without `occlude`, the contributions are NaN.
    """
    network, line = restore(trained), trained.arrays["line"]
    grid = _Grid.of(meeting, network.blueprint, PictureUse.of(trained.arrays))
    if not grid.samples:
        raise InputError(
            f"{meeting.name} has none of the skeletons, pictures or signals that the model was "
            "trained on, so it has no score to explain."
        )
    device, rng = network.head.gain.device, np.random.default_rng(0)
    reference = torch.tensor(
        np.r_[trained.arrays["mean_latents"], trained.arrays["mean_attributes"]]
    )
    scores, shap, changes, by_step, gates = [], [], [], defaultdict(list), defaultdict(list)
    for sample, weight in zip(grid.samples, grid.weights, strict=True):
        batch = collate([sample], network.blueprint, device)
        members = network.encode(batch)
        output = network.relate(members, batch)
        orders = [rng.permutation(len(reference)) for _ in range(ceil(_PERMUTATIONS * weight))]
        ranks = torch.tensor(np.array(orders), device=device)
        scores.append(float(output.score))
        shap.append(shapley(network.head, output, batch.attributes, reference.to(device), ranks))
        by_step["latents"].append(output.latents[0])
        by_step["attention"].append(_attention(output))
        by_step["time_weights"].append(output.time_weights[0])
        if occlude:
            changes.append(output.score - _occluded_scores(network, members, batch))
        for name, gate in _gates(output).items():
            gates[name].append(gate)

    score = float(grid.weights @ scores)
    values = line[1] * grid.weights @ torch.stack(shap).cpu().numpy()
    latents = network.blueprint.settings.latents
    time_weights = grid.total(_by_clip(by_step["time_weights"]))
    contributions = np.full((len(grid.starts), len(meeting.people)), np.nan)
    if occlude:
        contributions = line[1] * grid.total(torch.cat(changes).cpu().numpy())
    return Explanation(
        score=float(calibrated(np.array(score), line)),
        baseline=float(line[0] + line[1] * score - values.sum()),
        times=meeting.start + (grid.starts[:, None] + STEP * np.arange(STEPS)) / VIDEO_RATE,
        latent_shap=values[:latents],
        attribute_shap=values[latents:],
        latents=grid.average(_by_clip(by_step["latents"])),
        attention=grid.average(_by_clip(by_step["attention"])),
        time_weights=time_weights / time_weights.sum(),
        fusion={name: grid.average(_by_clip(parts)) for name, parts in gates.items()},
        contributions=contributions,
    )


def shapley(
    head: PerformanceHead, output: Output, attributes: Tensor, reference: Tensor, ranks: Tensor
) -> Tensor:
    """Estimate one sample's Shapley value for each latent and attribute, shape (player,).

    A player that has not joined has its `reference` value. Each row of `ranks` (permutation,
    player) says when each player joins.
    """
    observed, latents = output.present.any(1), output.latents.shape[-1]
    sizes = torch.arange(len(reference) + 1, device=reference.device)
    gains = []
    for rank in torch.cat([ranks, len(reference) - 1 - ranks]):
        joined = rank < sizes[:, None]
        z = (
            output.latents.where(joined[:, None, :latents], reference[:latents])
            * observed[..., None]
        )
        scores, _ = head(z, attributes.where(joined[:, latents:], reference[latents:]), observed)
        gains.append(scores.diff()[rank])
    return torch.stack(gains).mean(0)


@torch.no_grad()
def clip_latents(
    trained: Trained, meetings: Iterable[Streams]
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each meeting's clip centres in seconds, and their mean Z (clip, latent)."""
    network = restore(trained)
    size = network.blueprint.settings.latents
    for meeting in meetings:
        grid = _Grid.of(meeting, network.blueprint, PictureUse.of(trained.arrays))
        clips = [np.empty((0, STEPS, size))]
        for output in map(network, batches_of(network, grid.samples)):
            z = output.latents.where(output.present.any(1)[..., None], torch.nan)
            clips.append(z.reshape(-1, STEPS, size).cpu().numpy())
        centres = meeting.start + (grid.starts + CLIP / 2) / VIDEO_RATE
        yield centres, grid.average(mean(np.concatenate(clips), axis=1))


def _by_clip(samples: Sequence[Tensor]) -> FloatArray:
    """Join each sample's (T, ...) as (sample × SAMPLE, step, ...)."""
    return np.asarray(torch.unflatten(torch.cat(list(samples)), 0, (-1, STEPS)).cpu())


def _gates(output: Output) -> dict[str, Tensor]:
    """Average each term's gate over its features, (T,): NaN where its stream shows nobody."""
    gates = {}
    for term, gate in output.gates.items():
        stream = _STREAM_OF_TERM.get(term, term.removesuffix(" spread"))
        observed = output.observed.get(stream, output.present.any(1))
        gates[term] = gate[0].mean(-1).where(observed[0], torch.nan)
    return gates


def _attention(output: Output) -> Tensor:
    """Get α (T, M, M): NaN for absent members, and throughout if there is no attention."""
    present = output.present[0].mT
    both = present[:, :, None] & present[:, None]
    if output.attention is None:
        return torch.full(both.shape, torch.nan)
    return output.attention[0].movedim(-1, 0).where(both, torch.nan)


def _occluded_scores(network: TeamNetwork, members: Members, batch: Batch) -> Tensor:
    """Score one sample with each member hidden in each clip: (clip, member)."""

    def copies(tensor: Tensor) -> Tensor:
        return tensor.expand(SAMPLE, *tensor.shape[1:])

    device, size = batch.members.device, batch.members.shape[1]
    clips = torch.eye(SAMPLE, dtype=torch.bool, device=device).repeat_interleave(STEPS, dim=1)
    batch = batch._replace(members=copies(batch.members), attributes=copies(batch.attributes))
    if batch.facing is not None and batch.distances is not None:
        batch = batch._replace(
            facing=batch.facing.repeat(SAMPLE, 1, 1), distances=copies(batch.distances)
        )
    features = {name: copies(values) for name, values in members.features.items()}
    scores = []
    for member in torch.eye(size, dtype=torch.bool, device=device):
        hide = member[:, None] & clips[:, None]
        present = {name: mask & ~hide for name, mask in members.present.items()}
        scores.append(network.relate(Members(features, present), batch).score)
    return torch.stack(scores, dim=1)
