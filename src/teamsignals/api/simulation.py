"""`simulate` and `demo`: studies whose truth is known."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from teamsignals.api.analysis import analyze
from teamsignals.api.results import PathName, Results
from teamsignals.core.settings import Cohesion
from teamsignals.simulate import study
from teamsignals.simulate.design import DEMO, Design

if TYPE_CHECKING:
    from teamsignals.pipeline.executor import Progress

# The window search would double the demo's time.
_QUICK = Cohesion(windows=(), repeats=3, permutations=99)


def simulate_study(folder: PathName, design: Design | None = None) -> Path:
    """Write a simulated study to a new or empty `folder`, with what was planted under truth/."""
    study.simulate_study(Path(folder), design or Design())
    return Path(folder)


def demo(
    out: PathName = "demo-results",
    *,
    jobs: int | None = None,
    progress: "Progress" = lambda share: None,
) -> Results:
    """Simulate a small study in `out`, unless it is there already, and analyze it.

    Its cohesion is evaluated too, in the folder cohesion-evaluate beside the results.
    """
    folder = Path(out, "simulated-teams")
    if not folder.exists():
        # Moved into place only when whole, so that an interrupted demo can be run again.
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            study.simulate_study(Path(scratch, folder.name), DEMO, _QUICK)
            Path(scratch, folder.name).rename(folder)
    from teamsignals.api.cohesion import evaluate_cohesion
    from teamsignals.pipeline.executor import part_of

    results = analyze(
        folder, out=Path(out, "analyze"), jobs=jobs, progress=part_of(progress, 0, 0.5)
    )
    evaluate_cohesion(
        folder,
        out=Path(out, "cohesion-evaluate"),
        jobs=jobs,
        progress=part_of(progress, 0.5, 1),
    )
    return results
