"""The parts that relate members: the team graph, attention, and lagged agreement.

Features are (B, M, T, d), and `present` is their mask, (B, M, T).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from teamsignals.performance.network.layers import masked_softmax
from teamsignals.performance.streams import SAMPLE, STEPS

_RESIDUAL = 0.5  # the paper's γ
_MIN_DISTANCE = 1.0  # shoulder widths, by convention; also the length of a self-loop

# Lagged agreement is not in the paper, so these are our choices.
_TRACES = 4  # features of each member that are compared over lags
_SHARPNESS = 10.0  # at the start, a lag with 0.1 more correlation gets e times the weight
_OVERALL_GAIN = 4.0  # correlations differ by about a quarter, and other features by about one


class TeamGraph(nn.Module):
    """F_team: a graph convolution over members, whose nodes carry F_ind and where they face."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width + 2, width)

    def forward(self, ind: Tensor, facing: Tensor, distances: Tensor, present: Tensor) -> Tensor:
        """Map F_ind, `facing` (B, M, T, 2) and `distances` (B, clip, M, M) to (B, M, T, d)."""
        edges = edge_weights(distances)

        def over_neighbours(x: Tensor) -> Tensor:
            """Sum (B, M, T, ...) along the edges, in one product for all steps of a clip."""
            by_clip = x.reshape(*x.shape[:2], SAMPLE, -1).transpose(1, 2)
            return (edges @ by_clip).transpose(1, 2).reshape(x.shape)

        mask = present.unsqueeze(-1).float()
        nodes = self.dense(torch.cat([ind, facing], dim=-1)) * mask
        return (over_neighbours(nodes) * over_neighbours(mask).clamp(min=1e-9).reciprocal()).relu_()


class MemberAttention(nn.Module):
    """Attention between members at each step, with a residual: Σ_j α_ij f_j + γ f_i.

    α_ij is the softmax over j of f_i W f_jᵀ / √width + b(f_j).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bilinear = nn.Linear(width, width, bias=False)
        self.key_bias = nn.Linear(width, 1, bias=False)

    def forward(self, f: Tensor, present: Tensor) -> Tensor:
        """Compute α (B, M, M, T) from f (B, M, T, width)."""
        f = f.transpose(1, 2).contiguous()  # (B, T, M, width)
        weight = self.bilinear.weight / f.shape[-1] ** 0.5
        scores = functional.linear(f, weight, self.key_bias.weight[0]) @ f.mT
        # With steps last, the softmax takes many of them at a time.
        return masked_softmax(scores.movedim(1, -1).contiguous(), present.unsqueeze(1), dim=2)

    @staticmethod
    def pooling(alpha: Tensor, shares: Tensor) -> Tensor:
        """Find each f_j's weight in a mean of the attended features, with `shares` (B, M, T).

        Only that mean is used, so each member's attended features need never be computed.
        """
        return (shares.unsqueeze(2) * alpha).sum(1) + _RESIDUAL * shares


class LaggedAgreement(nn.Module):
    """How alike members behave at each step, at each pair's best lag within `reach` steps.

    Learned traces of each member are standardised over the sample, and cross-correlated between
    every two members. A softmax over lags aligns the others with a member, and the product of the
    two is averaged over members. Its mean over time is a soft maximum of the correlation, and both
    go to a dense layer.
    """

    def __init__(self, features: int, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.traces = nn.Linear(features, _TRACES, bias=False)
        self.log_sharpness = nn.Parameter(torch.zeros(_TRACES, 1, 1, 1))
        self.dense = nn.Linear(2 * _TRACES, width)

    def forward(self, f: Tensor, present: Tensor) -> Tensor:
        """Map f (B, M, T, features) to (B, T, d)."""
        agreement = self.agreement(self.traces(f), present)
        paired = (present.sum(1) > 1)[..., None]
        overall = agreement.sum(1, keepdim=True) / paired.sum(1, keepdim=True).clamp(min=1)
        features: Tensor = self.dense(
            torch.cat([agreement, _OVERALL_GAIN * overall.expand_as(agreement)], dim=-1)
        )
        return features

    def agreement(self, traces: Tensor, present: Tensor) -> Tensor:
        """Reduce the members' `traces` (B, M, T, trace) to their agreement, (B, T, trace)."""
        members = present.shape[1]
        # Steps first and clips second, so that a shift in time never crosses into another clip.
        mask = _transpose_last(present.float()[:, None], SAMPLE)
        u = _transpose_last(traces.movedim(-1, 1), SAMPLE)  # (B, trace, M, T)
        share = mask / mask.sum(-1, keepdim=True).clamp(min=1)
        u = (u - (u * share).sum(-1, keepdim=True)) * mask
        u = u * ((u.square() * share).sum(-1, keepdim=True) + 1e-4).rsqrt()

        shifted = self._shifts(u)
        overlap = torch.unflatten(mask @ self._shifts(mask).mT, -1, (members, -1))
        steps = overlap.clamp(min=STEPS)
        # A pair's r is the reversed pair's at the opposite lag. The two together have r's whole
        # gradient, with no pass back through `shifted`, which is the largest tensor here.
        r = torch.unflatten(u @ shifted.detach().mT, -1, (members, -1))  # (B, trace, M, M, lag)
        r = (r + r.transpose(2, 3).flip(-1) - r.detach()) / steps
        weights = (r * _SHARPNESS * self.log_sharpness.exp()).softmax(-1)
        others = 1 - torch.eye(members, device=u.device)[..., None]
        weights = weights * (others * overlap[..., self.reach, None] / steps)
        count = mask.sum(2)
        aligned = weights.flatten(-2) @ shifted  # (B, trace, M, T): the others, at their lags
        agreement = (u * aligned).sum(2) / (count * (count - 1)).clamp(min=1)
        return _transpose_last(agreement * (count > 1), STEPS).mT

    def _shifts(self, x: Tensor) -> Tensor:
        """Shift (..., M, T) by every lag, to (..., M × lag, T)."""
        padded = functional.pad(x, (self.reach * SAMPLE,) * 2)
        return padded.unfold(-1, x.shape[-1], SAMPLE).flatten(-3, -2)


def edge_weights(distances: Tensor) -> Tensor:
    """Weight edges (..., M, M) by inverse distance. An unknown one gets the mean of the rest."""
    diagonal = torch.eye(distances.shape[-1], dtype=torch.bool, device=distances.device)
    edges = (1 / distances.clamp(min=_MIN_DISTANCE)).masked_fill(diagonal, torch.nan)
    mean_edge = edges.nanmean(dim=(-2, -1), keepdim=True).nan_to_num(1 / _MIN_DISTANCE)
    return edges.where(edges.isfinite(), mean_edge).masked_fill(diagonal, 1 / _MIN_DISTANCE)


def _transpose_last(x: Tensor, rows: int) -> Tensor:
    """Reorder the last axis, by transposing it as a matrix of `rows` rows."""
    return torch.unflatten(x, -1, (rows, -1)).mT.flatten(-2)
