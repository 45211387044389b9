"""The product's version, and that of the folders it stores."""

__version__ = "0.2.0"

RUN_FILE = "run.json"  # the record that makes a folder a results folder
# Written to run.json. Raise it, with a migration, when a results folder changes meaning.
RESULTS_FORMAT = 1
# Written to teamsignals.toml, where none means 1. Raise it likewise when a study's tables do.
STUDY_FORMAT = 1


def library_versions() -> dict[str, str]:
    """Look up the installed version of each library that the results depend on."""
    from importlib import metadata  # slow to import

    names = {"ai-edge-litert", "av", "numba", "numpy", "onnxruntime", "opencv-python-headless"}
    names |= {"pandas", "praat-parselmouth", "scipy"}
    return {name: d.version for name in sorted(names) for d in metadata.distributions(name=name)}
