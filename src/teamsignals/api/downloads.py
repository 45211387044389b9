"""`weights`: everything that would otherwise be downloaded on first use."""

from pathlib import Path

from teamsignals.core.files import models_folder
from teamsignals.weights import blazepose, resnet, speech, voice


def fetch_weights() -> Path:
    """Download the models that are not here yet, and return the folder that holds them."""
    blazepose.fetch()
    speech.fetch()
    voice.fetch()
    resnet.fetch()
    return models_folder()
