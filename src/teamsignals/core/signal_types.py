"""The description of a signal, and those of the built-in signals.

A `SignalType` says what a signal is called, how it is measured and how it is shown. Whoever
extracts a signal adds it to `Evidence` with its type, and the tables, the dictionary and the report
read the type. A name does not identify a signal: a user's series may be called "lean", and the
skeleton's lean is then "lean_2".
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, get_args

from teamsignals.core.study import KINDS, Kind
from teamsignals.core.terms import Term

# What the data are, which decides how they are measured:
#   series   a `Signal` on a regular grid: levels, and synchrony of each channel
#   axes     a `Signal` of three axes: synchrony of their magnitude, and of spectral bands
#   events   `Intervals`: share and rate, and synchrony of the time spent in them
#   samples  `Samples` of any width: likelihoods under each other's Gaussian mixtures
#   turns    `Intervals` of speech: turn-taking
#   words    `Intervals` of a transcript's words: amount, entrainment and style
Form: TypeAlias = Literal["series", "axes", "events", "samples", "turns", "words"]

_MOVED = "moved"
_LAST = 1000  # `order` of a signal that states none: after all built-in ones


class Summary(NamedTuple):
    """A `measure` in people.csv: one `statistic` of one `channel` of a person's samples."""

    measure: str
    channel: str
    statistic: Literal["mean", "median", "sd"]
    term: Term
    semitones: bool = False  # whether the channel is first converted from Hz
    in_report: bool = True


@dataclass(frozen=True, kw_only=True)
class SampleLayout:
    """How samples are prepared and summarised.

    Attributes
    ----------
    standardised
        Whether each person's channels are z-scored over the meeting before people are compared.
    semitones
        The channels in Hz that are converted to semitones before they are z-scored.
    groups
        Names of equal runs of channels that are compared separately, each as one `channel` of the
        tables. By default all channels are compared together.
    summaries
        Each person's rows of people.csv.
    summaries_in_features
        Whether features.csv has the team's statistics of the summaries.
    """

    standardised: bool = True
    semitones: tuple[str, ...] = ()
    groups: tuple[str, ...] = ("",)
    summaries: tuple[Summary, ...] = ()
    summaries_in_features: bool = True


@dataclass(frozen=True, kw_only=True)
class SignalType:
    """What a signal is, how it is measured and how it is shown.

    Attributes
    ----------
    name
        The `signal` column of the tables.
    title, meaning
        For a reader: a few words, and a sentence.
    unit
        Of the values as they are measured and drawn.
    modality
        The group in features.csv and segments.csv. Most signals are a modality of their own.
    source_kinds
        A row of exclude.csv of any of these kinds removes its time from the signal.
    form
        See `Form`.
    paired
        False where people's values share a cause by construction, so that synchrony means nothing.
    layout
        For the form "samples" only.
    primary
        Whether it is the main measure of movement, which leads the trends and is paired with every
        other signal. Only motion energy is.
    in_paper
        Whether `features = "paper"` has it.
    order
        Its place in a report, lowest first. The first that can be tested leads the page.
    verb
        What people did "together" if they were synchronous. With "moved", it counts as movement.
    in_trends
        Whether trends.csv follows its synchrony, which samples do not have. "fallback" is only in
        a study without the primary signal.
    in_overview
        Whether pseudo-teams and the study's first page have it.
    needs
        The recordings that give it, to tell a user who lacks it.
    original_name
        Set by `renamed`: the name that it was extracted under.
    """

    name: str
    title: str
    meaning: str
    unit: str
    modality: str
    source_kinds: tuple[Kind, ...]
    form: Form
    paired: bool = True
    layout: SampleLayout | None = None
    primary: bool = False
    in_paper: bool = False
    order: int = _LAST
    verb: str = ""
    in_trends: Literal["yes", "no", "fallback"] = "yes"
    in_overview: bool = True
    needs: str = "a signal of that name"
    original_name: str = ""

    def __post_init__(self) -> None:
        for attribute in ("name", "title", "modality", "source_kinds"):
            if not getattr(self, attribute):
                raise ValueError(f"The signal {self.name!r} has no {attribute}.")
        if not set(self.source_kinds) <= set(KINDS):
            raise ValueError(f"{self.name}: source_kinds {self.source_kinds} must be of {KINDS}.")
        if self.form not in get_args(Form):
            raise ValueError(f"{self.name}: form {self.form!r} must be one of {get_args(Form)}.")
        if (self.form == "samples") != (self.layout is not None):
            raise ValueError(f"{self.name}: samples need a layout, and no other form takes one.")

    @property
    def is_movement(self) -> bool:
        return self.verb == _MOVED

    @property
    def grouped(self) -> bool:
        """Whether it is one of several signals of a modality, as those of the skeleton are."""
        return self.modality != self.name

    def renamed(self, name: str) -> "SignalType":
        """Describe the same signal under another name, because its own is taken."""
        if name == self.name:
            return self
        if self.primary:  # the signal that took the name is now the primary one
            renamed = replace(user_series(name, self.unit), source_kinds=self.source_kinds)
        else:
            title = name if self.title == self.name else self.title  # a user's goes by its name
            modality = self.modality if self.grouped else name
            renamed = replace(self, name=name, title=title, modality=modality)
        return replace(renamed, original_name=self.original_name or self.name)


SignalTypes: TypeAlias = Mapping[str, SignalType]  # by the name in the tables


def type_of(name: str, types: SignalTypes) -> SignalType:
    """Look up the signal of a table's row. A pair of signals, for one, is shown under its name."""
    return types.get(name) or BUILT_IN.get(name) or user_series(name)


def user_series(name: str, unit: str = "") -> SignalType:
    """Describe a series that the user brought. It is shown under its name."""
    return SignalType(
        name=name,
        title=name,
        meaning="",
        unit=unit,
        modality=name,
        source_kinds=("series",),
        form="series",
    )


def user_events(name: str) -> SignalType:
    """Describe events that the user coded. They are shown under their name."""
    return replace(user_series(name, "share of time"), source_kinds=("events",), form="events")


MOTION = SignalType(
    name="motion",
    title="Body movement",
    meaning="How much of a person's seat changes between pictures.",
    unit="share of pixels",
    modality="motion",
    source_kinds=("video",),
    form="series",
    primary=True,
    in_paper=True,
    order=10,
    verb=_MOVED,
    needs="from video",
)

ACCELERATION = SignalType(
    name="acceleration",
    title="Badge movement",
    meaning="A worn sensor's axes, each z-scored per person.",
    unit="SD",
    modality="acceleration",
    source_kinds=("acceleration",),
    form="axes",
    in_paper=True,
    order=20,
    verb=_MOVED,
    needs="from badges",
)

HEAD_MOVEMENT = SignalType(
    name="head_movement",
    title="Head movement",
    meaning="How fast the head moves, from the skeleton.",
    unit="shoulder widths/s",
    modality="pose",
    source_kinds=("pose",),
    form="series",
    order=30,
    verb=_MOVED,
    in_trends="fallback",
    needs="from video, or skeletons",
)

# A skeleton's signals rise and fall as one, so head movement stands for the others in summaries.
_MINOR = replace(HEAD_MOVEMENT, verb="", in_trends="no", in_overview=False)

HAND_MOVEMENT = replace(
    _MINOR,
    name="hand_movement",
    title="Hand movement",
    meaning="How fast the hands move, from the skeleton.",
    order=40,
    verb=_MOVED,
)

LEAN = replace(
    _MINOR,
    name="lean",
    title="Lean",
    meaning="How far the upper body leans, from the skeleton.",
    unit="degrees",
    order=50,
)

ORIENTATION = replace(
    _MINOR,
    name="orientation",
    title="Facing the others",
    meaning="How far a person is turned toward the others.",
    unit="cosine",
    order=60,
)

DISTANCE = replace(
    _MINOR,
    name="distance",
    title="Distance",
    meaning="How far a person sits from the others. Never paired.",
    unit="shoulder widths",
    paired=False,
    order=70,
)

NODS = SignalType(
    name="nods",
    title="Nods",
    meaning="When a person nods, as the share of each tenth of a second.",
    unit="share of time",
    modality="nods",
    source_kinds=("pose", "events"),
    form="events",
    order=80,
    verb="nodded",
    in_trends="no",
    needs="from video, or events",
)

_LOUDNESS = Term(
    "Loudness", "Mean intensity of own speech; depends on the microphone.", "dB", "louder"
)
_LOUDNESS_RANGE = Term("Loudness range", "SD of intensity.", "dB", "more varied")
_PITCH = Term("Pitch", "Median F0 of own speech.", "Hz", "higher")
_PITCH_RANGE = Term("Pitch range", "SD of F0.", "semitones", "more varied")
_SPEECH_RATE = Term("Speech rate", "Mean rate of syllables.", "per second", "faster")

PROSODY = SignalType(
    name="prosody",
    title="Tone of voice",
    meaning="Intensity, F0, speech rate and 12 MFCCs of own speech.",
    unit="",
    modality="prosody",
    source_kinds=("audio",),
    form="samples",
    layout=SampleLayout(
        semitones=("f0",),
        summaries=(
            Summary("intensity_mean", "intensity", "mean", _LOUDNESS, in_report=False),
            Summary("intensity_sd", "intensity", "sd", _LOUDNESS_RANGE, in_report=False),
            Summary("f0_median", "f0", "median", _PITCH),
            Summary("f0_sd", "f0", "sd", _PITCH_RANGE, semitones=True),
            Summary("speech_rate_mean", "speech_rate", "mean", _SPEECH_RATE),
        ),
        # People's pitch and loudness tell their sex and their microphone, not their team.
        summaries_in_features=False,
    ),
    in_paper=True,
    order=90,
    needs="from sound with known speakers",
)

TRAJECTORIES = SignalType(
    name="trajectories",
    title="Movement shapes",
    meaning="HOG descriptors along dense trajectories.",
    unit="",
    modality="trajectories",
    source_kinds=("video",),
    form="samples",
    layout=SampleLayout(standardised=False, groups=("cell1", "cell2", "cell3", "cell4")),
    in_paper=True,
    order=100,
)

TURNS = SignalType(
    name="turns",
    title="Turn-taking",
    meaning="Who speaks when.",
    unit="share of time",
    modality="turns",
    source_kinds=("turns",),
    form="turns",
    order=110,
    needs="from a microphone for each person, or a file of turns",
)

WORDS = SignalType(
    name="words",
    title="Words",
    meaning="What is said.",
    unit="words",
    modality="words",
    source_kinds=("turns", "audio"),
    form="words",
    order=120,
    in_trends="no",
    in_overview=False,
    needs="from a transcript, with use = true under [words]",
)

_ALL = (
    MOTION,
    ACCELERATION,
    HEAD_MOVEMENT,
    HAND_MOVEMENT,
    LEAN,
    ORIENTATION,
    DISTANCE,
    NODS,
    PROSODY,
    TRAJECTORIES,
    TURNS,
    WORDS,
)
# For where only a name is known, as in a trained model. A new signal need not be listed here.
BUILT_IN: SignalTypes = {signal_type.name: signal_type for signal_type in _ALL}
