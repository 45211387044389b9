"""The whole network and its loss, with the parts that follow the members' features.

`TeamNetwork.encode` gives each member's features. `relate` pools them over members, fuses them,
and maps the result to the latents Z, from which one head scores and another reconstructs.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from teamsignals.core.signal import VIDEO_RATE
from teamsignals.performance.blueprint import Blueprint
from teamsignals.performance.network import encoders, relations
from teamsignals.performance.network.backbone import FEATURES, Backbone
from teamsignals.performance.network.batches import Batch
from teamsignals.performance.network.layers import (
    convolve_steps,
    masked_softmax,
    member_mean,
    member_sd,
    member_shares,
    member_sum,
)
from teamsignals.performance.streams import SAMPLE, STEP, STEPS


class GatedFusion(nn.Module):
    """Adaptive fusion: Σ sigmoid(W F + b) ⊙ F over the terms F, with one W for all.

    If not `adaptive`, every gate is a half.
    """

    def __init__(self, width: int, dropout: float, adaptive: bool) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width) if adaptive else None
        self.dropout = nn.Dropout(dropout)

    def forward(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        """Fuse (term, B, T, d) to (B, T, d). Also return the gates, (term, B, T, d)."""
        gates = self.gate(terms).sigmoid() if self.gate else torch.full_like(terms, 0.5)
        return self.dropout((gates * terms).sum(0)), gates


class LatentLayers(nn.Sequential):
    """Z: two dense layers with ReLU, from (B, T, d) to (B, T, k)."""

    def __init__(self, width: int, latents: int, dropout: float) -> None:
        super().__init__(
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(width, latents),
            nn.ReLU(),
        )


class PerformanceHead(nn.Module):
    """The score: a BiLSTM, attention pooling over time, and a dense layer with the attributes.

    `centre` and `gain` are fixed, and put an untrained logit on the scale of the labels.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, latents: int, attributes: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(latents, latents, batch_first=True, bidirectional=True)
        self.attention = nn.Linear(2 * latents, 1, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.dense = nn.Linear(2 * latents + attributes, 1)
        self.register_buffer("centre", torch.zeros(()))
        self.register_buffer("gain", torch.ones(()))

    def forward(self, z: Tensor, attributes: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Score Z (B, T, k) and `attributes` (B, attribute), over the steps `observed` (B, T).

        Returns the score (B,) and the attention over time, β (B, T).
        """
        h, _ = self.lstm(z)  # (B, T, 2k)
        beta = masked_softmax(self.attention(h)[..., 0], observed, dim=1)
        pooled = self.dropout((beta[..., None] * h).sum(1))  # (B, 2k)
        logit = self.dense(torch.cat([pooled, attributes], dim=-1))[:, 0]
        return (self.centre + self.gain * logit).sigmoid(), beta


class _TransposedConvolution(nn.ConvTranspose1d):
    """A transposed convolution of (clip, step, feature): a plain one with the kernel reversed."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return convolve_steps(input, self.weight.transpose(0, 1).flip(-1), self.bias)


class ReconstructionHead(nn.Module):
    """The auxiliary task: two transposed convolutions inside each clip, and a dense layer."""

    def __init__(self, latents: int, width: int, features: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            _TransposedConvolution(latents, width, 3, padding=1),
            nn.ReLU(),
            _TransposedConvolution(width, width, 3, padding=1),
            nn.ReLU(),
        )
        self.dense = nn.Linear(width, features)

    def forward(self, z: Tensor) -> Tensor:
        """Decode Z (B, T, k) to the pooled streams, (B, T, stream × d)."""
        clips = self.convolutions(z.reshape(-1, STEPS, z.shape[-1]))
        features: Tensor = self.dense(clips.reshape(*z.shape[:2], -1))
        return features


class Members(NamedTuple):
    """Each member's `features` (B, M, T, d), and where they are `present` (B, M, T), by name."""

    features: dict[str, Tensor]
    present: dict[str, Tensor]


class Output(NamedTuple):
    """The network's score, with the intermediate results that its loss and explanation read."""

    score: Tensor  # (B,)
    latents: Tensor  # (B, T, k)
    present: Tensor  # (B, M, T): seen in any stream
    attention: Tensor | None  # (B, M, M, T)
    gates: dict[str, Tensor]  # (B, T, d) for each fused term
    time_weights: Tensor  # (B, T)
    pooled: dict[str, Tensor]  # (B, T, d) for each stream: what is fused and reconstructed
    observed: dict[str, Tensor]  # (B, T) for each stream


class TeamNetwork(nn.Module):
    """The network of a `blueprint`. A part that it lacks is None.

    End-to-end training also takes the backbone's 3-D `kernels`.
    """

    def __init__(self, blueprint: Blueprint, kernels: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.blueprint = blueprint
        settings, plain = blueprint.settings, blueprint.without == "recurrent"
        d, k = settings.width, settings.latents
        built = {"ind": blueprint.skeletons, "frame": blueprint.rgb, "sig": blueprint.signals}
        # The streams whose features are concatenated for attention, and reconstructed.
        self.streams = [name for name, is_built in built.items() if is_built]
        concatenated = d * len(self.streams)
        lag_steps = round(settings.max_lag * VIDEO_RATE / STEP)

        skeleton = encoders.FlatSkeletonNetwork if plain else encoders.SkeletonNetwork
        frame = encoders.CentredFrameNetwork if settings.centre_pictures else encoders.FrameNetwork
        has = blueprint.has

        self.skeleton = skeleton(d) if blueprint.skeletons else None
        self.team = relations.TeamGraph(d) if blueprint.skeletons and has("team") else None
        self.frame = frame(d) if blueprint.rgb else None
        self.seq = encoders.SequenceNetwork(d) if blueprint.rgb and has("seq") else None
        self.signal = None
        if blueprint.signals:
            self.signal = encoders.SignalNetwork(blueprint.signals, d, depth=0 if plain else 2)
        self.attention = relations.MemberAttention(concatenated) if has("attention") else None
        self.lagged = relations.LaggedAgreement(concatenated, d, lag_steps) if lag_steps else None
        self.fusion = GatedFusion(d, settings.dropout, has("adaptive-fusion"))
        self.latent = LatentLayers(d, k, settings.dropout)
        self.head = PerformanceHead(k, blueprint.attributes, settings.dropout)
        self.decoder = ReconstructionHead(k, d, concatenated) if has("auxiliary") else None
        for name, parameter in self.named_parameters():
            if name.rpartition(".")[2].startswith("weight"):
                nn.init.xavier_uniform_(parameter)
            elif name.rpartition(".")[2].startswith("bias"):
                nn.init.zeros_(parameter)
        self.backbone = Backbone(kernels) if kernels else None

    def forward(self, batch: Batch) -> Output:
        return self.relate(self.encode(batch), batch)

    def encode(self, batch: Batch) -> Members:
        """Compute each member's features alone: F_ind, F_frame, F_seq and F_sig."""
        features, present = {}, {}
        if self.skeleton and batch.joints is not None:
            features["ind"] = self.skeleton(batch.joints)
            present["ind"] = batch.joints[-1].sum(0) > 0
        if self.frame and (i3d := self._i3d_features(batch)) is not None:
            present["frame"] = i3d[..., -1].amax(-1) > 0
            centres = self.blueprint.settings.centre_pictures
            frame = self.frame(i3d, batch.appearance) if centres else self.frame(i3d)
            features["frame"] = frame * present["frame"][..., None]
            if self.seq:
                features["seq"], present["seq"] = self.seq(features["frame"]), present["frame"]
        if self.signal and batch.signals is not None:
            features["sig"] = self.signal(batch.signals)
            present["sig"] = batch.signals[..., -1].amax(-1) > 0
        return Members(
            {name: _padded(rows, batch.members) for name, rows in features.items()},
            {name: _padded(rows, batch.members) for name, rows in present.items()},
        )

    def relate(self, members: Members, batch: Batch) -> Output:
        """Compute the team's features from the members', fuse them to Z, and score Z."""
        features, present = members
        terms, alpha = self._attend(members)  # each (B, T, d)
        if self.team and batch.facing is not None:
            facing = _padded(batch.facing, batch.members)
            team = self.team(features["ind"], facing, batch.distances, present["ind"])
            terms["team"] = member_mean(team, present["ind"])
        if self.seq:
            terms["seq"] = member_mean(features["seq"], present["seq"])
        fused, gates = self.fusion(torch.stack(list(terms.values())))  # (B, T, d)
        in_any_stream = torch.stack(list(present.values())).any(0)  # (B, M, T)
        anyone = in_any_stream.any(1)  # (B, T)
        z = self.latent(fused) * anyone[..., None]  # (B, T, k)
        score, beta = self.head(z, batch.attributes, anyone)
        return Output(
            score=score,
            latents=z,
            present=in_any_stream,
            attention=alpha,
            gates=dict(zip(terms, gates, strict=True)),
            time_weights=beta,
            pooled={name: terms[name] for name in self.streams},
            observed={name: present[name].any(1) for name in self.streams},
        )

    def loss(self, output: Output, labels: Tensor, variance: float) -> Tensor:
        """Compute λ × MSE / the labels' `variance` + (1 − λ) × L1 reconstruction + Z's penalty."""
        settings = self.blueprint.settings
        loss = settings.main_weight * functional.mse_loss(output.score, labels) / variance
        if self.decoder:
            # The targets are learned too, and would otherwise shrink to a constant.
            pooled = torch.stack(list(output.pooled.values()), dim=2).detach()
            targets = functional.layer_norm(pooled, pooled.shape[-1:])
            errors = (self.decoder(output.latents).view_as(targets) - targets).abs().mean(-1)
            observed = torch.stack(list(output.observed.values()), dim=2)
            l1 = (errors * observed).sum() / observed.sum().clamp(min=1)
            loss = loss + (1 - settings.main_weight) * l1
        return loss + settings.latent_penalty * output.latents.square().sum(-1).mean()

    def _attend(self, members: Members) -> tuple[dict[str, Tensor], Tensor | None]:
        """Pool each stream over members after attention, beside its spread and lagged agreement.

        Returns those terms, each (B, T, d), and the attention α (B, M, M, T).
        """
        features, present = members
        masked = [features[name] * present[name].unsqueeze(-1).float() for name in self.streams]
        f = torch.cat(masked, dim=-1) if masked[1:] else masked[0]
        in_any = torch.stack([present[name] for name in self.streams]).any(0)
        alpha = self.attention(f, in_any) if self.attention else None
        terms = {}
        for name, stream in zip(self.streams, masked, strict=True):
            shares = member_shares(present[name])
            weights = shares if alpha is None else relations.MemberAttention.pooling(alpha, shares)
            terms[name] = member_sum(stream, weights)
            if self.blueprint.settings.spread:
                terms[f"{name} spread"] = member_sd(features[name], present[name])
        if self.lagged:
            terms["lagged"] = self.lagged(f, in_any)
        return terms, alpha

    def _i3d_features(self, batch: Batch) -> Tensor | None:
        """Get (N, step, body and face, FEATURES + 1), from the cache or from the backbone."""
        if self.backbone is None or batch.pixels is None:
            return batch.features
        blank = batch.attributes.new_zeros(1, STEPS, 2, FEATURES + 1)
        parts = [
            blank.expand(clips, -1, -1, -1) if isinstance(clips, int) else self.backbone(clips)
            for clips in batch.pixels
        ]
        return torch.cat(parts)


def _padded(rows: Tensor, members: Tensor) -> Tensor:
    """Reshape (N, step, ...) to (B, M, T, ...), with zeros where `members` is False."""
    rows = rows.reshape(-1, SAMPLE * STEPS, *rows.shape[2:])
    padded = rows.new_zeros(members.numel(), *rows.shape[1:])
    padded.index_copy_(0, members.flatten().nonzero()[:, 0], rows)
    return torch.unflatten(padded, 0, members.shape)
