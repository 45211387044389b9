"""Layers and masked pooling that several parts share, and the choice of device and precision."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from teamsignals.core.errors import InputError
from teamsignals.core.settings import Network

# The floor of an input's SD, as a share of its group's mean SD, by convention. Without it a
# near-constant input would be blown up.
_MIN_SD = 0.05


class Standardised(nn.Module):
    """A dense layer on standardised inputs, in which missing ones are masked.

    It maps (..., group, value + 1) to (..., width). A group's last value is its mask: 1 where it
    is known, and else the whole group is 0. While `measuring`, it takes its input's mean and SD.
    The scaling is folded into the weights, which spares two passes over the largest tensors.
    """

    sums: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, groups: int, values: int, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(groups * values, width)
        self.register_buffer("mean", torch.zeros(groups, values))
        self.register_buffer("scale", torch.ones(groups, values))
        self.sums = torch.zeros(2, groups, values + 1, dtype=torch.float64)
        self.measuring = False

    def forward(self, x: Tensor) -> Tensor:
        if self.measuring:
            self._update_moments(x.flatten(0, -3))
        return functional.linear(x.flatten(-2), self._folded_weight(), self.dense.bias)

    def columns(self, x: Tensor) -> Tensor:
        """Apply the layer to one group, from (value + 1, row) to (width, row); zero where masked.

        With few values and many rows, this layout is twice as fast.
        """
        if self.measuring:
            self._update_moments(x.mT[:, None])
        return (
            self._folded_weight() + functional.pad(self.dense.bias[:, None], (len(x) - 1, 0))
        ) @ x

    def _folded_weight(self) -> Tensor:
        weight = self.dense.weight.view(-1, *self.mean.shape) * self.scale
        return torch.cat([weight, -(weight * self.mean).sum(-1, keepdim=True)], dim=-1).flatten(1)

    def _update_moments(self, rows: Tensor) -> None:
        rows = rows.cpu().double()
        self.sums += torch.stack([rows.sum(0), rows.square().sum(0)])
        mean, square = self.sums[..., :-1] / self.sums[0, :, -1:].clamp(min=1)
        sd = (square - mean**2).clamp(min=0).sqrt()
        # A value that never varied in training has an untrained weight, so its scale is 0.
        varies = sd > 1e-6 * mean.abs()
        self.mean.copy_(mean)
        self.scale.copy_(varies / sd.maximum(_MIN_SD * sd.mean(-1, keepdim=True)).clamp(min=1e-30))


class TemporalConvolution(nn.Conv1d):
    """A convolution over three steps of (clip, step, feature), which stays inside each clip."""

    def __init__(self, features: int, width: int, dilation: int = 1) -> None:
        super().__init__(features, width, 3, padding=dilation, dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        return convolve_steps(input, self.weight, self.bias, self.dilation[0])


class TemporalNetwork(nn.Module):
    """Residual temporal convolutions whose dilation doubles: (N, step, d) to (N, step, d)."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TemporalConvolution(width, width, 2**i) for i in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = x + layer(x).relu()
        return x


def convolve_steps(x: Tensor, kernel: Tensor, bias: Tensor | None, dilation: int = 1) -> Tensor:
    """Convolve (clip, step, feature) with a `kernel` (width, feature, 3), padded with zeros."""
    # As one image with a row for each clip and its channels last, nothing has to be copied.
    image = x.unsqueeze(0).movedim(-1, 1)
    convolved = functional.conv2d(image, kernel[:, :, None], bias, 1, (0, dilation), (1, dilation))
    return convolved.movedim(1, -1).squeeze(0)


def member_shares(present: Tensor) -> Tensor:
    """Give each of the members `present` (B, M, T) an equal share of 1."""
    return present / present.sum(1, keepdim=True).clamp(min=1)


def member_sum(x: Tensor, weights: Tensor) -> Tensor:
    """Add (B, M, T, d) up over members, with `weights` (B, M, T)."""
    return (x * weights.unsqueeze(-1)).sum(1)


def member_mean(x: Tensor, present: Tensor) -> Tensor:
    """Average (B, M, T, d) over the members `present` (B, M, T); zero where there is nobody."""
    return member_sum(x, member_shares(present))


def member_sd(x: Tensor, present: Tensor) -> Tensor:
    """Compute the SD as `member_mean` does the mean, with n − 1 to be fair to small teams."""
    count = present.sum(1, keepdim=True)
    # The mean minimises the squares, so their gradient through it is zero.
    deviations = x - member_mean(x.detach(), present).unsqueeze(1)
    variance = member_sum(deviations.square(), present / (count - 1).clamp(min=1))
    return (variance + 1e-6).sqrt() * (count.mT > 1)


def masked_softmax(scores: Tensor, allowed: Tensor, dim: int) -> Tensor:
    """Take a softmax over what is `allowed`; where nothing is, it is uniform and not NaN."""
    return scores.masked_fill(~allowed, -1e9).softmax(dim)


def device_of(settings: Network, *, trained: bool = False) -> torch.device:
    """Choose the device that `settings` name, or else the fastest here.

    A `trained` model may have come from a machine with a device that this one lacks.
    """
    available = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if settings.device == "auto" or (trained and not available[settings.device]):
        return torch.device(next(name for name, present in available.items() if present))
    if not available[settings.device]:
        raise InputError(
            f'[performance.network] asks for device = "{settings.device}", and PyTorch finds none '
            "on this machine; remove that line to use what there is."
        )
    return torch.device(settings.device)


def rgb_mode(settings: Network) -> Literal["frozen", "end-to-end"]:
    """Decide whether training reads a pool's cached features, or its pixels."""
    if settings.backbone != "auto":
        return settings.backbone
    return "frozen" if device_of(settings).type == "cpu" else "end-to-end"


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 on a GPU that has it in hardware. Where it is emulated it is far slower."""
    fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if fast else "cpu", torch.bfloat16, enabled=fast)
