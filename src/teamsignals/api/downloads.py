"""`weights`: everything that would otherwise be downloaded on first use."""

from pathlib import Path

from teamsignals.api.results import PathName
from teamsignals.core.errors import InputError
from teamsignals.core.files import models_folder, sha256
from teamsignals.weights import mediapipe_wheel, resnet, speech, voice

_MODELS = (mediapipe_wheel.WEIGHTS, speech.WEIGHTS, voice.WEIGHTS, resnet.WEIGHTS)


def fetch_weights(source: PathName | None = None) -> Path:
    """Get the models that are not here yet, and return the folder that holds them.

    They are downloaded, or copied from the folder `source` with no use of the network.
    """
    models = list(_MODELS)
    if source is not None:
        if not (place := Path(source)).is_dir():
            raise InputError(f"{place} is no folder; give the one that holds the weights.")
        files = {sha256(path): path for path in place.iterdir() if path.is_file()}
        models = [model.taken_from(files, place) for model in models]
    for model in models:
        model.path()
    return models_folder()
