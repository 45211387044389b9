"""Train the network with AdamW and early stopping on validation teams.

A run is seeded, and resumes from a checkpoint of its state as if it had never stopped.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil, cos, pi
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator, default_rng
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim.adamw import adamw

from teamsignals.core.cache import is_sealed, sealing
from teamsignals.core.errors import InputError
from teamsignals.core.settings import Network
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.version import __version__
from teamsignals.performance.blueprint import Ablation, Blueprint, PictureUse
from teamsignals.performance.network.backbone import inflate, read_kernels
from teamsignals.performance.network.batches import collate
from teamsignals.performance.network.clips import (
    Reading,
    Sample,
    clips_to_cover,
    draw,
    draw_reading,
    picture_uses,
    readings,
)
from teamsignals.performance.network.layers import Standardised, device_of, rgb_mode
from teamsignals.performance.network.model import TeamNetwork
from teamsignals.performance.network.prediction import (
    IDENTITY,
    batches_of,
    calibrate,
    calibrated,
    mean_scores,
)
from teamsignals.performance.results import Epoch, NetworkDescription, Trained
from teamsignals.performance.streams import SAMPLE, Streams

_TEAMS_A_VALIDATION_TEAM = 5  # a fifth of the teams validate, by convention
_BACKBONE_RATE = 1e-4  # the paper's, and the most that pretrained kernels are given
_MIN_VARIANCE = 1e-6  # keeps the loss finite if the labels are all but equal
_BETAS = (0.9, 0.999)  # AdamW's decay of its two moments, as by default in PyTorch
_EPSILON = 1e-8  # likewise
_STEP_EPOCHS = 10  # between the tenfold cuts of the paper's schedule, `steps`


class _Validation(NamedTuple):
    """The validation meetings' `predictions` and their `mae`, under a `use` and a `line`."""

    mae: float
    use: PictureUse
    line: tuple[float, float]
    predictions: list[float]


class _State(BaseModel):
    """How far the run identified by `key` has come, and what its best epoch gave."""

    key: str
    history: list[Epoch] = []
    best_epoch: int = 0
    best: _Validation | None = None
    finished: bool = False


class _AdamW:
    """A network's AdamW: `state` has each parameter's two moments and count of steps, by name.

    PyTorch's own class imports its compiler, which would cost every worker two seconds.
    """

    def __init__(self, network: TeamNetwork) -> None:
        self._parameters, self._settings = (
            dict(network.named_parameters()),
            network.blueprint.settings,
        )
        self.state = {
            "first": {name: torch.zeros_like(p) for name, p in self._parameters.items()},
            "second": {name: torch.zeros_like(p) for name, p in self._parameters.items()},
            "steps": {name: p.new_zeros(()) for name, p in self._parameters.items()},
        }

    def minimise(self, loss: Tensor, share: float) -> None:
        """Lower the `loss` by one step, at a `share` of the initial learning rate."""
        found = torch.autograd.grad(loss, list(self._parameters.values()), allow_unused=True)
        gradients = {n: g for n, g in zip(self._parameters, found, strict=True) if g is not None}
        rate = self._settings.learning_rate
        for pretrained, first_rate in (False, rate), (True, min(rate, _BACKBONE_RATE)):
            names = [name for name in gradients if name.startswith("backbone.") == pretrained]
            first, second, steps = ([part[name] for name in names] for part in self.state.values())
            with torch.no_grad():
                adamw(
                    [self._parameters[name] for name in names],
                    [gradients[name].contiguous() for name in names],
                    first,
                    second,
                    [],
                    steps,
                    fused=True,
                    amsgrad=False,
                    beta1=_BETAS[0],
                    beta2=_BETAS[1],
                    lr=first_rate * share,
                    weight_decay=self._settings.weight_decay,
                    eps=_EPSILON,
                    maximize=False,
                )


def fit(
    meetings: Sequence[Streams],
    labels: FloatArray,
    settings: Network,
    *,
    seed: int = 0,
    validation: BoolArray | None = None,
    without: Ablation | None = None,
    checkpoint: Path | None = None,
    progress: Callable[[Epoch], None] | None = None,
) -> Trained:
    """Train a network, and keep the weights of the epoch with the least validation MAE.

    Pictures tell who is who, and a network that memorises its training teams by them learns little
    from the other streams. So with `vet_pictures` a second one is trained without pictures, and is
    returned unless they clearly help in the validation teams.

    Parameters
    ----------
    meetings : sequence of Streams
    labels : array of shape (meeting,)
        From 0 to 1.
    settings : Network
    seed : int
    validation : array of shape (meeting,), optional
        The meetings to validate on, and not to train on. By default, a fifth of the teams.
    without : Ablation, optional
        A part or stream to leave out, or the recurrent baseline.
    checkpoint : Path, optional
        Written at each validation. A run with the same arguments resumes from it.
    progress : callable, optional
        Called after each epoch.
    """
    blueprint = blueprint_of(meetings, settings, without)
    has_clips = _has_clips(meetings, blueprint)
    teams = np.unique([meeting.team for meeting in meetings], return_inverse=True)[1]
    held_out = (
        _validation_teams(teams, labels, has_clips, default_rng(seed))
        if validation is None
        else validation
    )
    if not _on_both_sides(has_clips, held_out):
        raise InputError(
            "The network needs two teams or more with skeletons, pictures or signals: one to learn "
            "from and one to validate on. Add teams, or use the other models."
        )
    if set(teams[has_clips & ~held_out]) & set(teams[has_clips & held_out]):
        raise ValueError("a team is in both training and validation")

    train = partial(_train, meetings, labels, teams, held_out, seed)
    unfilmed = blueprint.model_copy(update={"rgb": None})
    if not (
        settings.vet_pictures
        and blueprint.has_more_than_pictures
        and _on_both_sides(_has_clips(meetings, unfilmed), held_out)
    ):
        return train(blueprint, checkpoint, progress)

    def report(done: int, epoch: Epoch) -> None:
        """Report the epochs of the two networks as those of one run."""
        if progress:
            updates = done * epoch.planned + epoch.updates
            progress(epoch._replace(updates=updates, planned=2 * epoch.planned))

    second_file = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-unfilmed")
    with_pictures = train(blueprint, checkpoint, partial(report, 0))
    without_pictures = train(unfilmed, second_file, partial(report, 1))
    truth = {meeting.name: label for meeting, label in zip(meetings, labels.tolist(), strict=True)}
    helps = _clearly_better(with_pictures, without_pictures, truth)
    return with_pictures if helps else without_pictures


def _train(
    meetings: Sequence[Streams],
    labels: FloatArray,
    teams: IntArray,
    held_out: BoolArray,
    seed: int,
    blueprint: Blueprint,
    checkpoint: Path | None,
    progress: Callable[[Epoch], None] | None,
) -> Trained:
    """Train one network, and validate it on the meetings `held_out`."""
    settings, found = blueprint.settings, [readings(meeting, blueprint) for meeting in meetings]
    has_clips = np.array([bool(ways) for ways in found])
    train, valid = np.flatnonzero(has_clips & ~held_out), np.flatnonzero(has_clips & held_out)

    def draw_samples(rows: IntArray, picture_share: float, rng: Generator) -> list[Sample]:
        drawn = (draw_reading(found[row], picture_share, rng) for row in rows.tolist())
        return [draw(meeting, usable, blueprint, rng) for meeting, usable in drawn]

    def samples_as(use: PictureUse) -> list[Sample]:
        """Draw samples of every training meeting, to take moments from."""
        rows = np.resize(train, least_updates * settings.batch)
        samples = draw_samples(rows, use.share, default_rng(seed))
        return [sample._replace(appearance=use.appearance) for sample in samples]

    mean, variance = float(labels[train].mean()), max(float(labels[train].var()), _MIN_VARIANCE)
    updates = least_updates = max(settings.epoch_updates, ceil(len(train) / settings.batch))
    if settings.whole_epochs:
        clips = sum(clips_to_cover(found[row][-1].usable) for row in train.tolist())
        updates = max(updates, ceil(clips / SAMPLE / settings.batch))
    network = _start(blueprint, samples_as(PictureUse()), mean, variance, seed)
    optimiser = _AdamW(network)
    run = (
        __version__,
        blueprint,
        seed,
        [m.name for m in meetings],
        labels.tolist(),
        held_out.tolist(),
    )
    key = hashlib.sha256(repr(run).encode()).hexdigest()
    resumed = _resume(checkpoint, key, network, optimiser) if checkpoint else None
    state, best = resumed or (_State(key=key), {})

    while not state.finished:
        epoch = len(state.history) + 1
        # Seeding each epoch by its number is what lets a resumed run equal an unbroken one.
        rng = default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        rows = train[
            _epoch_rows(teams[train], updates * settings.batch, settings.balance_teams, rng)
        ]
        samples = draw_samples(rows, 1 - settings.picture_dropout, rng)
        loss = _epoch(network, optimiser, samples, labels[rows], variance, epoch)
        mae = None
        if epoch % settings.validate_every == 0 or epoch == settings.epochs:
            validated = [found[row] for row in valid.tolist()]
            result = _validate(network, validated, labels[valid], mean, variance)
            mae = result.mae
            if state.best is None or mae < state.best.mae:
                state.best_epoch, state.best = epoch, result
                best = {name: tensor.clone() for name, tensor in network.state_dict().items()}
            stale = epoch - state.best_epoch >= settings.patience
            enough = epoch * updates >= settings.min_updates
            state.finished = epoch == settings.epochs or (stale and enough)
        state.history.append(Epoch(epoch * updates, settings.epochs * updates, loss, mae))
        if checkpoint and mae is not None:
            _write_checkpoint(checkpoint, state, network, optimiser, best)
        if progress:
            progress(state.history[-1])

    assert state.best
    network.load_state_dict(best)
    names = [meetings[row].name for row in valid.tolist()]
    description = NetworkDescription(
        blueprint=blueprint,
        device=network.head.gain.device.type,
        history=state.history,
        validation=dict(zip(names, state.best.predictions, strict=True)),
    )
    arrays = {name: tensor.cpu().numpy() for name, tensor in best.items()}
    arrays["line"] = np.array(state.best.line)
    if len(picture_uses(blueprint)) > 1:
        arrays["picture_use"] = np.array(state.best.use)
    return Trained(description, arrays | _reference_values(network, samples_as(state.best.use)))


def blueprint_of(
    meetings: Sequence[Streams], settings: Network, without: Ablation | None = None
) -> Blueprint:
    """Design the network for `meetings`: a stream that they all lack is not built."""
    whole = Blueprint(
        settings=settings,
        skeletons=any(meeting.skeletons is not None for meeting in meetings),
        rgb=rgb_mode(settings) if any(meeting.pool for meeting in meetings) else None,
        signals=max((m.signals.shape[2] for m in meetings if m.signals is not None), default=0),
        attributes=len(meetings[0].attributes),
    )
    return whole.ablated(without)


def readable(meetings: Sequence[Streams], settings: Network, without: Ablation | None) -> BoolArray:
    """Mark the meetings that show anyone in a stream that this network reads."""
    return _has_clips(meetings, blueprint_of(meetings, settings, without))


def rate_share(settings: Network, epoch: int) -> float:
    """Compute the share of the initial learning rate for an epoch, counted from 1."""
    if settings.schedule == "steps":
        return 0.1 ** ((epoch - 1) // _STEP_EPOCHS)
    return (1 + cos(pi * (epoch - 1) / settings.epochs)) / 2


def _has_clips(meetings: Sequence[Streams], blueprint: Blueprint) -> BoolArray:
    return np.array([bool(readings(meeting, blueprint)) for meeting in meetings])


def _on_both_sides(has_clips: BoolArray, held_out: BoolArray) -> bool:
    """Tell whether there are meetings both to train on and to validate on."""
    return bool(has_clips[~held_out].any() and has_clips[held_out].any())


def _clearly_better(larger: Trained, simpler: Trained, labels: Mapping[str, float]) -> bool:
    """Tell whether `larger` lowers the validation MAE by more than the gain's standard error."""
    new, old = larger.description.validation, simpler.description.validation
    gains = np.array([abs(old[m] - labels[m]) - abs(new[m] - labels[m]) for m in old])
    standard_error = gains.std() / max(len(gains) - 1, 1) ** 0.5
    return bool(gains.mean() > standard_error)


def _validate(
    network: TeamNetwork,
    meetings: Sequence[Sequence[Reading]],
    labels: FloatArray,
    mean: float,
    variance: float,
) -> _Validation:
    """Score the validation meetings under each use of pictures, and return the best.

    `mean` and `variance` are the training labels'.
    """
    uses, tried = picture_uses(network.blueprint), []
    by_meeting = [mean_scores(network.eval(), found, uses, whole=False) for found in meetings]
    for use, scores in zip(uses, np.transpose(by_meeting), strict=True):
        line = IDENTITY
        if network.blueprint.settings.calibrate:
            line = calibrate(scores, labels, mean, variance)
        predictions = calibrated(scores, line)
        mae = float(np.abs(predictions - labels).mean())
        tried.append(_Validation(mae, use, (line[0], line[1]), predictions.tolist()))
    return min(tried, key=lambda validation: validation.mae)


def _validation_teams(
    teams: IntArray, labels: FloatArray, has_clips: BoolArray, rng: Generator
) -> BoolArray:
    """Pick one team from each five in the order of their labels, so that they span the range."""
    ranked = sorted(set(teams[has_clips]), key=lambda team: float(labels[teams == team].mean()))
    strata = np.array_split(ranked, max(round(len(ranked) / _TEAMS_A_VALIDATION_TEAM), 1))
    return np.isin(teams, [rng.choice(stratum) for stratum in strata if len(stratum)])


@torch.no_grad()
def _start(
    blueprint: Blueprint, samples: list[Sample], mean: float, variance: float, seed: int
) -> TeamNetwork:
    """Initialise a network, scaled to the inputs of `samples` and to the labels' moments."""
    torch.manual_seed(seed)
    settings = blueprint.settings
    kernels = inflate(read_kernels(settings)) if blueprint.rgb == "end-to-end" else None
    network = TeamNetwork(blueprint, kernels).to(device_of(settings))
    scaled = [module for module in network.modules() if isinstance(module, Standardised)]
    for module in scaled:
        module.measuring = True
    for batch in batches_of(network, samples):
        network.encode(batch)
    for module in scaled:
        module.measuring = False
    if settings.calibrate:
        centre = min(max(mean, 0.01), 0.99)
        network.head.centre.fill_(np.log(centre / (1 - centre)))
        network.head.gain.fill_(variance**0.5 / (centre * (1 - centre)))
    return network


def _resume(
    path: Path, key: str, network: nn.Module, optimiser: _AdamW
) -> tuple[_State, dict[str, Tensor]] | None:
    """Restore `network` and `optimiser`, and return the state and the best weights.

    Returns None if the file is absent, damaged or another run's.
    """
    if not is_sealed(path):
        return None
    with safe_open(path, "pt") as file:
        state = _State.model_validate_json((file.metadata() or {})["standing"])
    tensors = load(path.read_bytes())
    if state.key != key:
        return None
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for name, tensor in tensors.items():
        group, _, key_in_group = name.partition("/")
        groups.setdefault(group, {})[key_in_group] = tensor.clone()
    network.load_state_dict(groups.pop("now"))
    best = groups.pop("best")
    for part, named in optimiser.state.items():
        for name, tensor in named.items():
            tensor.copy_(groups[part][name])
    return state, best


def _epoch_rows(teams: IntArray, count: int, balance: bool, rng: Generator) -> IntArray:
    """Draw `count` rows: each meeting in turn or, with `balance`, one of each team in turn."""
    units = teams if balance else np.arange(len(teams))
    present = np.unique(units)
    turns = np.concatenate([rng.permutation(present) for _ in range(ceil(count / len(present)))])
    return np.array([rng.choice(np.flatnonzero(units == unit)) for unit in turns[:count]])


def _epoch(
    network: TeamNetwork,
    optimiser: _AdamW,
    samples: list[Sample],
    labels: FloatArray,
    variance: float,
    epoch: int,
) -> float:
    """Make one update for each batch of `samples`, and return the mean loss."""
    settings, device = network.blueprint.settings, network.head.gain.device
    network.train()
    losses: list[Tensor] = []
    for first in range(0, len(samples), settings.batch):
        rows = slice(first, first + settings.batch)
        output = network(collate(samples[rows], network.blueprint, device))
        loss = network.loss(output, output.score.new_tensor(labels[rows]), variance)
        optimiser.minimise(loss, rate_share(settings, epoch))
        losses.append(loss.detach())
    mean = float(torch.stack(losses).mean())
    if not np.isfinite(mean):
        raise InputError(
            "The network's training diverged; lower learning_rate in [performance.network]."
        )
    return mean


def _write_checkpoint(
    path: Path,
    state: _State,
    network: nn.Module,
    optimiser: _AdamW,
    best: dict[str, Tensor],
) -> None:
    """Save the current and best weights, the optimiser and the state, in one safetensors file."""
    groups = {"now": network.state_dict(), "best": best, **optimiser.state}
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, named in groups.items()
        for name, tensor in named.items()
    }
    with sealing(path) as file:
        file.write_bytes(save(tensors, {"standing": state.model_dump_json()}))


@torch.no_grad()
def _reference_values(network: TeamNetwork, samples: list[Sample]) -> dict[str, FloatArray]:
    """Average the training latents and attributes, as the reference for SHAP values."""
    outputs = (network.eval()(batch) for batch in batches_of(network, samples))
    latents = torch.cat([output.latents[output.present.any(1)] for output in outputs])
    attributes = np.mean([sample.meeting.attributes for sample in samples], axis=0)
    return {
        "mean_latents": latents.mean(0).cpu().numpy(),
        "mean_attributes": attributes.astype(np.float32),
    }
