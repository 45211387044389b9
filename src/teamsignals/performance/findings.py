"""What an evaluation found and what a prediction says, as plain data for the reports."""

from dataclasses import dataclass, field

import pandas as pd

from teamsignals.core.errors import Note
from teamsignals.core.study import Study
from teamsignals.performance.trained import Epoch, Explanation

PERFORMANCE, WITHOUT_VITALITY = "performance", "performance_without_vitality"
MEAN, ATTRIBUTES, FEATURES, NETWORK = "mean", "attributes", "features", "network"
SELECTED = "selected"
BASELINE = "baseline"  # among SHAP values, the score of an average meeting
ONLY_THE_MEAN = (
    "No model clearly beat the training study's mean in unseen teams, so that mean is the "
    "prediction for every meeting."
)


@dataclass(frozen=True)
class Findings:
    """An evaluation. `tables` are by file name, and `sources` say where outcomes came from.

    `histories` are those of the folds' networks. `blend` is what `train` saves.
    """

    study: Study
    tables: dict[str, pd.DataFrame]
    sources: dict[str, str]
    streams: list[str]
    channels: list[str]
    attributes: list[str]
    features: int
    histories: list[list[Epoch]]
    blend: list[str]
    margin: float
    notes: list[Note]


@dataclass(frozen=True)
class Explained:
    """One meeting's `shap` (model, input, value), and what the network made of it, if anything.

    `latents` has the leading latents, with the measures and signals that each goes with.
    """

    shap: pd.DataFrame
    people: tuple[str, ...] = ()
    network: Explanation | None = None
    latents: pd.DataFrame = field(default_factory=pd.DataFrame)
