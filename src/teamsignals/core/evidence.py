"""What a meeting's recordings show, on its clock and under its people's names."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from teamsignals.core.errors import Note
from teamsignals.core.intervals import Intervals
from teamsignals.core.samples import Samples
from teamsignals.core.signal import Signal
from teamsignals.core.signal_types import TURNS, Form, SignalType
from teamsignals.core.study import Box, Source

Data: TypeAlias = Signal | Samples | Intervals

_DATA_CLASSES: dict[Form, type[Data]] = {
    "series": Signal,
    "axes": Signal,
    "events": Intervals,
    "samples": Samples,
    "turns": Intervals,
}


@dataclass(frozen=True)
class View:
    """One frame of a camera, to show who sits where.

    `jpeg` may be smaller than the upright picture, whose `width` and `height` are the frame of
    `seats` and `skeletons`. A skeleton is x and y of each joint, or None for a hidden one.
    """

    name: str
    time: float
    jpeg: bytes
    width: int
    height: int
    seats: dict[str, Box]
    skeletons: dict[str, list[tuple[float, float] | None]]


@dataclass
class Evidence:
    """Everything measurable in a meeting from `start` to `end`, or one kind of source's part.

    Attributes
    ----------
    sources
        The rows of recordings.csv as resolved, one for each person found.
    labels
        The names that were made up for people found, such as P1 and Voice 2.
    types
        The description of each of `signals`, `samples` and `events`. Fill all four with `add`.
    signals
        By name, with dimensions time, person and at most `channel`.
    samples, events
        By name.
    turns
        Who speaks when. Speech without a known speaker has the person `UNKNOWN`.
    count_in_doubt
        Whether the `turns` could as well be those of more or fewer people.
    captions
        Who holds the captions, which gives speaking shares and nothing more.
    transcripts
        The words of each transcript, as `sensing.transcripts` describes them, if the study uses
        words. Once speakers are known they are joined into one.
    codes
        By coder, the one who supplies the labels first.
    pose
        Dimensions time, person, `joint` and `value` (`POSE_VALUES`).
    """

    start: float = 0.0
    end: float = 0.0
    sources: list[Source] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    types: list[SignalType] = field(default_factory=list)
    signals: dict[str, Signal] = field(default_factory=dict)
    samples: dict[str, Samples] = field(default_factory=dict)
    turns: Intervals | None = None
    count_in_doubt: bool = False
    captions: Intervals | None = None
    transcripts: list[Intervals] = field(default_factory=list)
    events: dict[str, Intervals] = field(default_factory=dict)
    codes: dict[str, Intervals] = field(default_factory=dict)
    pose: Signal | None = None
    views: list[View] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, signal_type: SignalType, data: Data) -> None:
        """Add a signal with its description. It replaces an earlier one of that name and class."""
        expected = _DATA_CLASSES[signal_type.form]
        if not isinstance(data, expected):
            raise TypeError(
                f"{signal_type.name} has the form {signal_type.form!r}, which takes a "
                f"{expected.__name__} and not a {type(data).__name__}."
            )
        if signal_type.form == "turns" and isinstance(data, Intervals):
            self.turns = data
            return
        holder = self._holder(signal_type)
        holder[signal_type.name] = data
        others = [
            other
            for other in self.types
            if other.name != signal_type.name or self._holder(other) is not holder
        ]
        self.types = [*others, signal_type]

    def described(self) -> list[tuple[SignalType, Data]]:
        """List the signals, events, samples and turns in that order, each with its description."""
        listed: list[tuple[SignalType, Data]] = []
        for holder in (self.signals, self.events, self.samples):
            types = {each.name: each for each in self.types if self._holder(each) is holder}
            for name, data in holder.items():
                if name not in types:
                    raise ValueError(f"{name} has no description. Add it with `Evidence.add`.")
                listed.append((types[name], data))
        if self.turns is not None:
            listed.append((TURNS, self.turns))
        return listed

    def find(self, wanted: SignalType) -> Signal | None:
        """Return the series that was added as `wanted`, also if it has been renamed since."""
        for each in self.types:
            name = each.original_name or each.name
            if name == wanted.name and each.source_kinds == wanted.source_kinds:
                return self.signals.get(each.name)
        return None

    @property
    def intervals(self) -> dict[str, Intervals]:
        """Turns, captions, events and codes, each under the name that a message gives it."""
        coded = {f"codes of {by}" if by else "codes": codes for by, codes in self.codes.items()}
        named = {"turns": self.turns, "captions": self.captions, **self.events, **coded}
        return {name: intervals for name, intervals in named.items() if intervals}

    def _holder(self, signal_type: SignalType) -> dict[str, Any]:
        if signal_type.form == "samples":
            return self.samples
        return self.events if signal_type.form == "events" else self.signals
