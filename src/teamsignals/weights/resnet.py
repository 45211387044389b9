"""The image network that the RGB branch starts from: timm's ImageNet ResNet-18 (Apache-2.0)."""

from pathlib import Path

from teamsignals.weights.pinned import on_hub

_REPOSITORY = "timm/resnet18.a1_in1k"
_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_FILE = "resnet18.a1_in1k.safetensors"
_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
WEIGHTS = on_hub("image model", _REPOSITORY, _REVISION, "model.safetensors", _FILE, _SHA256)


def path(checkpoint: str | None) -> Path:
    """The user's `checkpoint`, or else the pinned weights."""
    return Path(checkpoint) if checkpoint else WEIGHTS.path()
