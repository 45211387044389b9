"""The stock way to run our network: textbook eager PyTorch, with the same weights and results.

Only what we wrote for speed is replaced: the joints' values, the skeleton encoder, the temporal
convolutions, the sums over members and the fused optimiser. Its encoders too spend nothing on
padding.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.nn import functional

from teamsignals.performance.network import batches, encoders, layers, model, relations
from teamsignals.performance.network import batches as kinematics
from teamsignals.performance.streams import STEP, STEPS


def joint_steps(frames, flips, velocities):
    """For three-dimensional skeletons with `velocities`. The values lie last in memory."""
    frames, flips = torch.from_numpy(frames), torch.from_numpy(flips)
    frames[flips] = frames[flips][:, :, kinematics._MIRRORED] * torch.tensor([-1.0, 1, 1])
    place = frames.unfold(1, STEP + 1, STEP).movedim(-1, 0)  # (frame, clip, step, joint, axis)
    halves = place[2::2] - place[:-2:2]
    lengths = halves.norm(dim=-1, keepdim=True)
    path = place.diff(dim=0).norm(dim=-1, keepdim=True).sum(0)
    speeds = path, lengths.sum(0), (place[-1] - place[0]).norm(dim=-1, keepdim=True)
    moves = halves / (lengths + 1e-12).sqrt()
    values = torch.cat([place[0], *moves, *(speed.sqrt() for speed in speeds)], dim=-1)
    seen = path.isfinite()
    return torch.cat([values.where(seen, 0), seen], dim=-1).permute(3, 2, 0, 1).numpy()


def skeleton(self, joints):
    def graph(layer, x):
        return torch.einsum("wv,ntvc->ntwc", layer.links * layer.importance, x)

    x, first = joints.permute(2, 3, 1, 0), self.within_step
    x = first.dense((x[..., :-1] - first.mean) * first.scale) * x[..., -1:]
    x = graph(self.into_parts, graph(self.over_joints, x).relu())
    kernel = self.across_steps.weight[..., None]
    x = functional.conv2d(x.movedim(-1, 1), kernel, self.across_steps.bias, padding=(1, 0))
    x = graph(self.over_parts, x.movedim(1, -1)).relu()
    return self.over_time(self.whole_body(x.flatten(2)))


def temporal(self, x):
    return torch.nn.Conv1d.forward(self, x.mT).mT


def transposed(self, x):
    return torch.nn.ConvTranspose1d.forward(self, x.mT).mT


def team_graph(self, ind, facing, distances, present):
    edges = relations.edge_weights(distances).repeat_interleave(STEPS, 1) * present.mT[:, :, None]
    edges = edges / edges.sum(-1, keepdim=True).clamp(min=1e-9)
    nodes = self.dense(torch.cat([ind, facing], dim=-1)).transpose(1, 2)
    return (edges @ nodes).relu().transpose(1, 2)


def attend(self, members):
    """For skeletons alone."""
    ind, present = members.features["ind"], members.present["ind"]
    masked = ind * present[..., None]
    f = masked.transpose(1, 2)
    scores = self.attention.bilinear(f) @ f.mT / f.shape[-1] ** 0.5 + self.attention.key_bias(f).mT
    alpha = layers.masked_softmax(scores, present.mT[:, :, None], dim=-1)
    attended = (alpha @ f + relations._RESIDUAL * f).transpose(1, 2)
    count = present.sum(1)[..., None]
    squares = (ind - layers.member_mean(ind, present)[:, None]).square()
    variance = layers.member_mean(squares, present) * count / (count - 1).clamp(min=1)
    return {
        "ind": layers.member_mean(attended, present),
        "ind spread": (variance + 1e-6).sqrt() * (count > 1),
        "lagged": self.lagged(masked, present),
    }, alpha


class AdamW(torch.optim.AdamW):
    def __init__(self, network):
        self.settings = network.blueprint.settings
        super().__init__(network.parameters(), weight_decay=self.settings.weight_decay)

    def minimise(self, loss, share):
        self.param_groups[0]["lr"] = share * self.settings.learning_rate
        self.zero_grad()
        loss.backward()
        self.step()


@contextmanager
def eager():
    """Within this, a network that has been started trains the stock way."""
    with ExitStack() as patches:
        for owner, name, stock in (
            (batches, "joint_steps", joint_steps),
            (encoders.SkeletonNetwork, "forward", skeleton),
            (layers.TemporalConvolution, "forward", temporal),
            (model._TransposedConvolution, "forward", transposed),
            (relations.TeamGraph, "forward", team_graph),
            (model.TeamNetwork, "_attend", attend),
        ):
            patches.enter_context(patch.object(owner, name, stock))
        yield
