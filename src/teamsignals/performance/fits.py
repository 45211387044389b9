"""Train the networks of a cross-validation in parallel, each resuming from its checkpoint.

PyTorch is optional, so `performance.network` is imported only inside the functions that need it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from teamsignals.core.cache import (
    Cache,
    InputChangedError,
    drop_stale,
    key_of,
    named_file,
    named_files,
)
from teamsignals.core.settings import Network
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.study import Study
from teamsignals.measure.moments import mean
from teamsignals.performance.blueprint import Ablation, Blueprint
from teamsignals.performance.label import MIN_TEAMS
from teamsignals.performance.results import Epoch, Trained
from teamsignals.performance.store import Plan, Stored
from teamsignals.performance.streams import Streams
from teamsignals.pipeline.executor import Progress
from teamsignals.pipeline.workers import Report, Workers, run_all

NEEDS_DEEP = (
    "The network needs PyTorch, which is not installed. In the folder of teamsignals' source, run: "
    'pip install ".[deep]"'
)

# CPU seconds for one update of the default network, as measured on teams of three to eight.
_UPDATE_WITH_BODIES = 0.06
_UPDATE_WITHOUT_BODIES = 0.02


def has_deep() -> bool:
    """Tell whether PyTorch, of the extra `deep`, can be imported."""
    try:
        import_module("torch")
    except ImportError:
        return False
    return True


def study_plan(study: Study, deep: bool, smiling: bool) -> Plan:
    """Plan the streams to extract. The plan's channels are known only after the analysis."""
    options = study.settings.performance
    plan = Plan(options.network, deep and "skeletons" in options.streams, smiling=smiling)
    if not deep:
        return plan
    from teamsignals.performance.network.backbone import read_kernels
    from teamsignals.performance.network.layers import device_of, rgb_mode

    device_of(options.network)  # refuses a wrong device, and below wrong weights, before decoding
    if "pictures" in options.streams and any(m.of_kind("video") for m in study.meetings):
        read_kernels(options.network)
        return plan._replace(rgb=rgb_mode(options.network))
    return plan


def training_seconds(epochs: int, study: Study, plan: Plan, workers: Workers) -> float:
    """Guess how long so many epochs of several fits will take, before any has been timed."""
    settings = plan.network
    networks = 2 if plan.rgb and settings.vet_pictures else 1
    in_turn = max(epochs / workers.cores, settings.epochs)
    bodies = any(meeting.of_kind("video", "pose") for meeting in study.meetings)
    update = _UPDATE_WITH_BODIES if bodies else _UPDATE_WITHOUT_BODIES
    return in_turn * networks * settings.epoch_updates * update


class Fit(NamedTuple):
    """A network to train on the meetings in the mask `train`, and to score the others with."""

    labels: FloatArray
    train: BoolArray
    settings: Network
    seed: int
    without: Ablation | None = None


class Fitted(NamedTuple):
    """A fit's result. `predictions` is NaN in training rows; only a final fit has `trained`."""

    predictions: FloatArray
    history: list[Epoch]
    trained: Trained | None = None


@dataclass(frozen=True)
class Trainer:
    """A study's labelled meetings, their `attributes` (meeting, attribute), and where to train."""

    meetings: list[Stored]
    attributes: FloatArray
    cache: Cache
    workers: Workers

    def run(self, fits: Sequence[Fit], progress: Progress) -> list[Fitted]:
        """Train every fit on the workers, and return the results in the same order."""
        done, planned = 0.0, sum(fit.settings.epochs for fit in fits)

        def report(epochs: float) -> None:
            nonlocal done
            done += epochs
            progress(min(done / planned, 1.0))

        fitted = dict(run_all(_fit, [(self, fit) for fit in fits], self.workers, report))
        return [fitted[i] for i in range(len(fits))]

    def opened(self, train: BoolArray | slice = slice(None)) -> list[Streams]:
        """Open every meeting's streams. A missing attribute gets the mean of the rows `train`."""
        means = np.nan_to_num(mean(self.attributes[train], axis=0))
        return [m.open(row, means) for m, row in zip(self.meetings, self.attributes, strict=True)]

    def blueprint(self, settings: Network) -> Blueprint:
        """Design the network that these meetings' streams give."""
        from teamsignals.performance.network.training import blueprint_of

        return blueprint_of(self.opened(), settings)

    def drop_old_checkpoints(self) -> None:
        """Delete stale checkpoints. Call it last, as a resumed run may need old ones."""
        drop_stale(self._entry("any"))

    def checkpoint(self, fit: Fit) -> Path:
        """Name a fit's checkpoint in the cache, keyed on all that the fit reads."""
        files = [
            (stored.file.name, stored.features and stored.features.name) for stored in self.meetings
        ]
        return self._entry(key_of(files, self.attributes, fit, named_file(fit.settings.checkpoint)))

    @contextmanager
    def resumable(self, fit: Fit) -> Iterator[Path]:
        """Yield the fit's checkpoint, and drop it if the user's ResNet changes meanwhile."""
        resnet, entry = named_files(fit.settings.checkpoint), self.checkpoint(fit)
        try:
            with self.cache.watching(resnet):
                yield entry
        except InputChangedError:
            entry.unlink(missing_ok=True)
            raise

    def _entry(self, key: str) -> Path:
        owner = key_of(sorted(stored.file.parent.name for stored in self.meetings))
        return self.cache.entry(owner, f"{key}.network")


def trainer_of(
    meetings: list[Stored],
    attributes: FloatArray,
    settings: Network,
    cache: Cache,
    workers: Workers,
) -> Trainer | None:
    """Make a trainer, or None if too few teams have a stream."""
    if len({stored.team for stored in meetings if stored.holds}) < MIN_TEAMS:
        return None
    from teamsignals.performance.network.layers import device_of

    if device_of(settings).type != "cpu":
        workers = workers._replace(cores=1)  # processes on one GPU would share its memory
    return Trainer(meetings, attributes, cache, workers)


def _fit(task: tuple[Trainer, Fit], threads: int, report: Report) -> Fitted:
    """Train one network in a worker, and predict its test meetings. `report` counts epochs."""
    from teamsignals.performance.network import prediction, training

    trainer, fit = task
    predictions, reported = np.full(len(fit.train), np.nan), 0.0
    usable = fit.train & training.readable(trainer.opened(), fit.settings, fit.without)
    if len({trainer.meetings[row].team for row in np.flatnonzero(usable)}) < 2:
        report(fit.settings.epochs)
        return Fitted(predictions, [])

    def advance(epoch: Epoch) -> None:
        nonlocal reported
        done = fit.settings.epochs * epoch.updates / epoch.planned
        report(done - reported)
        reported = done

    meetings = trainer.opened(usable)
    # One thread, however many are free: the sums, and so the result, then have one order.
    with threadpool_limits(1), trainer.resumable(fit) as checkpoint:
        trained = training.fit(
            [meetings[row] for row in np.flatnonzero(usable)],
            fit.labels[usable],
            fit.settings,
            seed=fit.seed,
            without=fit.without,
            checkpoint=checkpoint,
            progress=advance,
        )
        tested = np.flatnonzero(~fit.train)
        predictions[tested] = prediction.predict(trained, [meetings[row] for row in tested])
    report(fit.settings.epochs - reported)
    return Fitted(predictions, trained.description.history, trained if fit.train.all() else None)
