"""Looking figures up in an evaluation's tables."""

from dataclasses import dataclass
from functools import cached_property

from teamsignals.cohesion.dataset import FUSED, JOINT, MEAN
from teamsignals.cohesion.findings import Findings
from teamsignals.cohesion.validation import NEXT_STEPS, fusable
from teamsignals.core.terms import CROSS
from teamsignals.learn.metrics import ALL
from teamsignals.report.writing import Metric, metrics_in


@dataclass(frozen=True)
class Outcome:
    """An evaluation, for the pages."""

    found: Findings

    @cached_property
    def _metrics(self) -> dict[tuple[str, ...], Metric]:
        return metrics_in(self.found.tables.metrics)

    def metric(self, target: str, model: str, name: str, subset: str = ALL) -> Metric:
        """`JOINT` is found under the label's name too, though it predicts the value."""
        target = self.valued(target) if model in (JOINT, MEAN) else target
        return self._metrics.get((target, model, subset, name), Metric())

    def valued(self, target: str) -> str:
        return f"{target}_{self.found.targets.unit}"

    @property
    def targets(self) -> list[str]:
        return list(self.found.targets.labels)

    @property
    def apart(self) -> str:
        return self.found.study.settings.cohesion.keep_apart

    @property
    def fused(self) -> list[str]:
        return fusable(self.found.modalities)

    @property
    def singles(self) -> list[str]:
        return [name for name in self.found.modalities if name != CROSS]

    @cached_property
    def _models(self) -> list[str]:
        return list(dict.fromkeys(key[1] for key in self._metrics))

    @property
    def combinations(self) -> list[str]:
        return [name for name in self._models if "+" in name and name not in NEXT_STEPS]

    @property
    def main(self) -> list[str]:
        """The paper's models. With one modality, `FUSED` would only repeat it."""
        return self.singles + [FUSED] * (len(self.fused) > 1)

    @property
    def next_steps(self) -> list[str]:
        return [name for name in (*NEXT_STEPS, JOINT) if name in self._models]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The segments that have a value, and their meetings and teams."""
        known = self.found.targets.segments[self.found.targets.valued]
        return {
            "segments": len(known),
            "meetings": known["meeting"].nunique(),
            "teams": known["team"].nunique(),
        }

    def classes(self, target: str) -> tuple[int, int]:
        """The number of high segments and of low ones."""
        labels = self.found.targets.labels[target]
        return int((labels == 1).sum()), int((labels == 0).sum())

    @property
    def teams_named(self) -> bool:
        return any(meeting.team != meeting.name for meeting in self.found.study.meetings)
