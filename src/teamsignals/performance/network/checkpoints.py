"""Training's state after an epoch, in one safetensors file."""

from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import load, save
from torch import Tensor, nn

from teamsignals.performance.trained import Epoch
from teamsignals.pipeline.cache import is_sealed, sealing


class Standing(BaseModel):
    """How far the run called `key` has come, and what its best epoch gave."""

    key: str
    history: list[Epoch] = []
    best_epoch: int = 0
    best_mae: float | None = None
    line: tuple[float, float] = (0.0, 1.0)
    predictions: list[float] = []
    finished: bool = False


def write_checkpoint(
    path: Path,
    standing: Standing,
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    best: dict[str, Tensor],
) -> None:
    groups = {"now": network.state_dict(), "best": best, **optimiser.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, named in groups.items()
        for name, tensor in named.items()
    }
    with sealing(path) as partial:
        partial.write_bytes(save(tensors, {"standing": standing.model_dump_json()}))


def resume(
    path: Path, key: str, network: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[Standing, dict[str, Tensor]] | None:
    """Put `network` and `optimiser` as they were, and give the standing and the best weights.

    None if the file is absent, damaged or another run's.
    """
    if not is_sealed(path):
        return None
    with safe_open(path, "pt") as file:
        standing = Standing.model_validate_json((file.metadata() or {})["standing"])
    tensors = load(path.read_bytes())
    if standing.key != key:
        return None
    groups: dict[str, dict[str, Tensor]] = {"best": {}}
    for name, tensor in tensors.items():
        group, _, own = name.partition("/")
        groups.setdefault(group, {})[own] = tensor.clone()
    network.load_state_dict(groups.pop("now"))
    best = groups.pop("best")
    moments = {int(parameter): named for parameter, named in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return standing, best
