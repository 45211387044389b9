"""A trained model of performance: every candidate fitted on the whole study, and their stack."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from teamsignals.core.errors import InputError, Note
from teamsignals.core.settings import Settings
from teamsignals.learn.linear import Linear
from teamsignals.learn.model_folder import model_files, read_model
from teamsignals.learn.provenance import Provenance
from teamsignals.performance import results
from teamsignals.performance.baselines import REGRESSIONS, Baselines, Vocabulary
from teamsignals.performance.results import (
    ALPHA,
    FROM_SIMULATED,
    MEAN,
    NETWORK,
    NO_SKILL,
    ONLY_THE_MEAN,
)

KIND = "performance"


class Correlate(NamedTuple):
    """A `feature` that a `latent` (from 0) correlated with, over the study's `segments`."""

    latent: int
    feature: str
    correlation: float
    segments: int


class Description(Provenance):
    """The content of model.json. A prediction is the stack of the models in `blend`, ± `margin`.

    Without `weights`, it is the plain average of those models. With `levels`, the label had only
    these two values, and a prediction is the probability of the higher.
    `words` names the inputs of the model of that name, as `learn.vocabulary` does.
    `skill` is the evaluation's summary, which is shown beside the model's predictions.
    `checkpoint_sha256` identifies a user's ResNet, if the network needs it in order to predict.
    """

    settings: Settings
    mean: float
    blend: list[str]
    margin: float | None
    vocabulary: Vocabulary
    features: list[str]
    channels: list[str]
    network: results.NetworkDescription | None
    correlates: list[Correlate]
    skill: list[tuple[str, str, str]]
    checkpoint_sha256: str | None = None
    words: list[str] = Field(default_factory=list)
    weights: dict[str, float] = Field(default_factory=dict)
    levels: tuple[float, float] | None = None
    permutation_p: float | None = None

    def notes(self) -> Iterator[Note]:
        """Say what anyone who reads the model's scores must know first."""
        if self.is_simulated:
            yield Note("Model", FROM_SIMULATED, urgent=True)
        if self.blend == [MEAN]:
            yield Note("Model", ONLY_THE_MEAN, urgent=True)
        elif self.permutation_p is not None and self.permutation_p >= ALPHA:
            yield Note("Model", NO_SKILL, urgent=True)


@dataclass(frozen=True)
class Model:
    """Every candidate model, selected or not, fitted on the whole study."""

    about: Description
    baselines: Baselines
    network: results.Trained | None


def checkpoint_hash(network: results.Trained | None) -> str | None:
    """Hash the user's ResNet checkpoint, if `network` uses it frozen and the file exists."""
    if not network or (blueprint := network.description.blueprint).rgb != "frozen":
        return None
    if not ((path := blueprint.settings.checkpoint) and Path(path).is_file()):
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_checkpoint(model: Model) -> None:
    """Refuse a changed ResNet checkpoint, whose features would give a wrong score."""
    expected = model.about.checkpoint_sha256
    if expected and checkpoint_hash(model.network) not in (expected, None):
        raise InputError(
            f"{model.about.settings.performance.network.checkpoint} is not the checkpoint that "
            "the model was trained with; put that file back, or train the model again."
        )


def serialise(model: Model, card: Mapping[str, str]) -> dict[str, bytes]:
    """Serialise the model to its files. Arrays are named MODEL/PART."""
    parts = {name: vars(linear) for name, linear in model.baselines.linear.items()}
    parts[NETWORK] = model.network.arrays if model.network else {}
    arrays = {
        f"{name}/{part}": array for name, named in parts.items() for part, array in named.items()
    }
    return model_files(KIND, model.about, arrays, card)


def load(folder: Path) -> Model:
    """Read the model that `train` wrote to `folder`."""
    return read_model(folder, KIND, Description, _assembled)


def _assembled(about: Description, arrays: Mapping[str, NDArray[Any]]) -> Model:
    linear = {
        name: Linear(*(arrays[f"{name}/{part.name}"] for part in fields(Linear)))
        for name in REGRESSIONS
        if f"{name}/weights" in arrays
    }
    prefix = f"{NETWORK}/"
    weights = {
        name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
    }
    network = results.Trained(about.network, weights) if about.network else None
    return Model(about, Baselines(about.mean, linear), network)
