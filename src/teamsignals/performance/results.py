"""The results of evaluating, training and explaining, as plain data.

The network's results are here too, so that reports and stored models need no PyTorch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from teamsignals.core.errors import Note
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Study
from teamsignals.core.units import Units
from teamsignals.performance.blueprint import Blueprint

# The targets.
PERFORMANCE = "performance"
WITHOUT_VITALITY = "performance_without_vitality"
# The models.
MEAN = "mean"
ATTRIBUTES = "attributes"
FEATURES = "features"
SPARSE = "sparse"
WORDS = "words"
NETWORK = "network"
SELECTED = "selected"  # the stack of the others, or the one that the settings name
STACK = "stack"  # the value of performance.model that names no single one
BASELINE = "baseline"  # among SHAP values, the score of an average meeting
ONLY_THE_MEAN = (
    "The model is the training study's mean, so that is the prediction for every meeting."
)
NO_SKILL = (
    "The model showed no skill beyond chance in its own study, so differences between its scores "
    "may be noise."
)
FROM_SIMULATED = "The model was trained on simulated teams, so its scores say nothing of real ones."

MIN_UNITS = 6  # independent units to stack and test; five have only 120 permutations
ALPHA = 0.05  # a `permutation_p` under this claims skill, by convention
_MIN_PROBABILITY = 0.01  # so that no study of tens of teams claims certainty; by convention


def bounded(predictions: FloatArray, *, probabilities: bool) -> FloatArray:
    """Hold predictions on the label's scale, and `probabilities` just inside it."""
    margin = _MIN_PROBABILITY if probabilities else 0.0
    return predictions.clip(margin, 1 - margin)


class Epoch(NamedTuple):
    """Training so far: `updates` of at most `planned`. `mae` is None if it was not validated."""

    updates: int
    planned: int
    loss: float
    mae: float | None


class NetworkDescription(BaseModel, frozen=True):
    """The JSON half of a trained network.

    `validation` is each validation meeting's prediction. Those meetings chose the epoch and the
    calibration, so their error is somewhat lower than an unseen team's.
    """

    blueprint: Blueprint
    device: str
    history: list[Epoch]
    validation: dict[str, float]


class Trained(NamedTuple):
    """A trained network: its description, and its weights and calibration by name."""

    description: NetworkDescription
    arrays: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Explanation:
    """Why one meeting got its `score`. Clips are in time order, and may overlap.

    - `times` (clip, step): meeting seconds at which each step begins.
    - `latent_shap` (latent,), `attribute_shap` (attribute,): with `baseline`, the score of the
      average training meeting, they sum to the score before it is held between 0 and 1.
    - `latents` (clip, step, latent): Z.
    - `attention` (clip, step, member i, member j): how much i draws on j. NaN for who is absent.
    - `time_weights` (clip, step): attention over time, summing to 1.
    - `fusion` (clip, step) by term: its mean gate, between 0 and 1.
    - `contributions` (clip, member): how far the score falls when that member is hidden there.
    """

    score: float
    baseline: float
    times: FloatArray
    latent_shap: FloatArray
    attribute_shap: FloatArray
    latents: FloatArray
    attention: FloatArray
    time_weights: FloatArray
    fusion: dict[str, FloatArray]
    contributions: FloatArray


@dataclass(frozen=True)
class Findings:
    """An evaluation's results, for the report.

    `tables` are by file name, and `sources` say where each outcome came from. `histories` are the
    learning curves of the folds' networks, and `backbone` is how they used the ResNet, if at all.
    `saved` is the network that `train` keeps, which may have dropped its pictures.
    `weights` are those of the models in what `train` selects; none stands for the mean. `levels`
    has the lower and higher value of each target that has only two. `words` names the inputs of
    the model of that name.
    """

    study: Study
    tables: dict[str, pd.DataFrame]
    sources: dict[str, str]
    streams: list[str]
    channels: list[str]
    attributes: list[str]
    features: int
    histories: list[list[Epoch]]
    backbone: Literal["frozen", "end-to-end"] | None
    saved: Blueprint | None
    units: Units
    levels: dict[str, tuple[float, float]]
    weights: dict[str, float]
    margin: float
    notes: list[Note]
    words: Sequence[str] = ()


@dataclass(frozen=True)
class Explained:
    """One meeting's SHAP values (model, input, value), and the network's explanation if it ran.

    `latents` has the leading latents, with the measures and signals that each correlates with.
    """

    shap: pd.DataFrame
    people: tuple[str, ...] = ()
    network: Explanation | None = None
    latents: pd.DataFrame = field(default_factory=pd.DataFrame)
