"""The settings of teamsignals.toml: a class for each section, with defaults and checks.

The fields' descriptions are the manual's text for each setting.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from teamsignals.core.errors import InputError, Note, did_you_mean, listing
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.text import name_key

FeatureSet = Literal["paper", "extended"]
Dimension = Literal["task", "vitality", "satisfaction"]
Stream = Literal["skeletons", "pictures", "signals"]
PerformanceModel = Literal["stack", "mean", "attributes", "features", "sparse", "words", "network"]
Null = Literal["shift", "shuffle"]
Choice = Literal[
    "windowed_correlation",
    "susy",
    "phase_locking",
    "coherence",
    "wavelet_coherence",
    "cross_recurrence",
    "influence",
    "cluster_phase",
    "symbolic_entropy",
    "group_recurrence",
    "omega",
    "cross_modal",
]
Positive = Annotated[float, Field(gt=0, le=86_400)]
Share = Annotated[float, Field(ge=0, le=1)]

# What a trained model leaves to the study that it scores. It brings every other setting itself, so
# a new one is carried over unless it is listed here.
_LEFT_TO_THE_STUDY = {
    "chance": {"surrogates", "null", "block", "pseudo_teams"},  # the seed also starts the mixtures
    "video": {"crops"},
    "speech": {"speakers"},
    "words": {"use"},  # only the study knows whether its people agreed to that
}
# Our wording for pydantic's errors, by their type.
_TYPE_MESSAGES = {
    "model_type": "should be a section, with its name in square brackets",
    "dict_type": "should be a section, with its name in square brackets",
    "tuple_type": 'should be a list, such as ["a", "b"]',
    "string_type": "should be text in quotation marks",
}


class Section(BaseModel):
    """A table of teamsignals.toml. A key that is not known is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Time(Section):
    """How a meeting is cut into segments and windows."""

    segment: float = Field(120.0, ge=10, le=86_400, description="Length of a segment, in seconds")
    window: float = Field(3.0, ge=0.2, le=600, description="Length of a window, in seconds")
    overlap: float = Field(0.5, ge=0, le=0.9, description="Share by which windows overlap")
    fit_slow: bool = Field(True, description="Lengthen windows and lags to fit a slow series")
    min_coverage: Share = Field(0.5, description="A figure observed for less is withheld")


class Cleaning(Section):
    """The removal of artefacts that everyone shares, such as a bumped camera."""

    remove_bursts: bool = Field(True, description="Drop brief bursts that everyone shows at once")
    burst_seconds: Positive = Field(0.2, description="Such a burst is shorter than this")
    burst_sd: Positive = Field(10.0, description="Such a burst is this many SDs high")


class Synchrony(Section):
    """The pair and group measures."""

    max_lag: float = Field(2.0, gt=0, le=60, description="Largest lag tried, in seconds")
    detrend: Positive = Field(10.0, description="Moving average taken off first, in seconds")
    bins: int = Field(4, ge=2, le=16, description="Bins for mutual information")
    measures: tuple[Choice, ...] = Field((), description="[Further measures](synchrony.md) to add")
    smooth: float = Field(0.0, ge=0, le=60, description="Moving average for those, in seconds")
    stretch: float = Field(30.0, ge=1, le=3600, description="Their long window, in seconds")
    stretch_step: float = Field(10.0, ge=0.5, le=3600, description="Seconds between long windows")
    stretch_lag: float = Field(5.0, gt=0, le=60, description="Largest lag in one, in seconds")
    low_frequency: float = Field(0.1, ge=0.001, le=30, description="Of phase and coherence, in Hz")
    high_frequency: float = Field(2.0, ge=0.002, le=32, description="The top of that band, in Hz")
    radius: float = Field(0.75, gt=0, le=10, description="Of recurrence, in SDs a dimension")
    dimensions: int = Field(3, ge=1, le=20, description="Of the embedding for cross-recurrence")

    @property
    def longest_period(self) -> float:
        """The most seconds between samples that leave one within the lags, and four in a trend."""
        return min(self.max_lag, self.detrend / 4)


class Chance(Section):
    """The surrogates and pseudo-teams that give the chance level."""

    surrogates: int = Field(999, ge=0, le=99_999, description="Shifted copies; 0 for no test")
    seed: int = Field(0, ge=0, description="Seed of the shifts and the mixtures")
    null: Null = Field("shift", description="`shift` each signal round, or `shuffle` its blocks")
    block: float = Field(20.0, ge=1, le=3600, description="Length of such a block, in seconds")
    pseudo_teams: int = Field(
        199, ge=0, le=9_999, description="Teams of strangers beside each meeting; 0 for none"
    )


class Mixtures(Section):
    """The Gaussian mixtures that are fitted to prosody and trajectories."""

    components: int = Field(4, ge=1, le=32, description="Most components of a mixture")
    variance_floor: Positive = Field(0.01, description="Least variance of a component")
    min_seconds: Positive = Field(5.0, description="Samples a person needs in a segment")
    min_windows: int = Field(8, ge=3, description="Windows that a correlation with time needs")


class Video(Section):
    """Person detection, motion energy and pose estimation."""

    motion_threshold: int | None = Field(
        None, ge=1, le=255, description="Grey levels that count as change; found if left out"
    )
    min_visibility: Share = Field(0.5, description="A joint less visible than this is missing")
    max_gap: float = Field(0.5, ge=0, le=10, description="Longest skeleton gap filled, in seconds")
    every_frame: bool = Field(False, description="Run the pose model on all 15 frames a second")
    detector: str | None = Field(None, description="A YOLOv8 ONNX export that finds the people")
    crops: Literal["steps", "frames"] | None = Field(
        None, description="Crop all of the video now, so that `performance` decodes none again"
    )


class Speech(Section):
    """Speech activity, diarisation and prosody."""

    min_pause: float = Field(0.5, ge=0, le=10, description="Shorter pauses are closed, in seconds")
    short_utterance: Positive = Field(1.0, description="Longest short utterance, in seconds")
    pitch_floor: float = Field(75.0, ge=30, le=300, description="Lowest F0 looked for, in Hz")
    pitch_ceiling: float = Field(600.0, gt=300, le=2000, description="Highest F0, in Hz")
    speakers: int | None = Field(
        None, ge=1, le=MAX_PEOPLE, description="Speakers in a room's microphone; found if left out"
    )


class Words(Section):
    """What is said, in a meeting that has a transcript."""

    use: bool = Field(False, description="Measure [the words](words.md); if not, they are dropped")


class Output(Section):
    """What the result tables hold."""

    features: FeatureSet = Field("extended", description="The columns of features.csv")
    trajectories: bool = Field(False, description="Compute trajectories in the extended set too")
    channels: bool = Field(False, description="Write every channel of wide signals to the tables")


class Codes(Section):
    """The user's coding scheme, in place of the built-in one."""

    social: tuple[str, ...] = ()
    task: tuple[str, ...] = ()
    other: tuple[str, ...] = ()


class Cohesion(Section):
    """The labels and the cross-validation of the cohesion models."""

    codes: Codes | None = Field(None, description="Codes that count as social, task and other")
    labels: Literal["codes", "ratings"] | None = Field(
        None, description="`codes` or `ratings`; codes if left out and the study has any"
    )
    social_items: tuple[str, ...] = Field(
        ("social", "social cohesion"), description="Items of ratings.csv that rate social cohesion"
    )
    task_items: tuple[str, ...] = Field(
        ("task", "task cohesion"), description="Items of ratings.csv that rate task cohesion"
    )
    keep_apart: Literal["teams", "meetings"] = Field(
        "teams",
        description="What no two folds share: `teams` and people, or `meetings` as in the paper",
    )
    folds: int = Field(5, ge=3, le=100, description="Folds of the cross-validation")
    repeats: int = Field(5, ge=1, le=100, description="Times that it is repeated with new folds")
    windows: tuple[Annotated[float, Field(ge=0.2, le=600)], ...] = Field(
        (1, 3, 5, 10), description="Seconds tried beside `time.window`, in the training folds"
    )
    permutations: int = Field(199, ge=0, le=1_999, description="Refits on moved labels; 0 for none")
    seed: int = Field(0, ge=0, description="Seed of the folds, permutations and intervals")

    @property
    def items(self) -> tuple[str, ...]:
        """All items of ratings.csv that rate cohesion."""
        return self.social_items + self.task_items


class Scale(Section):
    """The ends of an outcome. With a `key`, it is a ranking's distance from those ranks."""

    worst: float | None = None
    best: float | None = None
    key: dict[str, int] | None = None

    @property
    def ends(self) -> tuple[float, float] | None:
        """Worst and best. Those of a ranking are its key reversed, and its key."""
        worst: float | None
        best: float | None
        worst, best = (len(self.key) ** 2 // 2, 0) if self.key else (None, None)
        worst = worst if self.worst is None else self.worst
        best = best if self.best is None else self.best
        return None if worst is None or best is None else (worst, best)


class Outcome(Scale):
    """An indicator of performance. A task type in `by_task` has a separate scale."""

    dimension: Dimension
    by_task: dict[str, Scale] | None = None

    @property
    def scales(self) -> dict[str, Scale]:
        """The scale of each task type, with gaps filled in. That of other tasks is under ""."""
        shared = self.model_dump(include=set(Scale.model_fields))
        by_task = {"": Scale(), **(self.by_task or {})}
        return {
            task: Scale(**shared | s.model_dump(exclude_none=True)) for task, s in by_task.items()
        }


class Weights(Section):
    """The weight of each dimension in the performance label."""

    task: float = Field(1.0, ge=0)
    vitality: float = Field(1.0, ge=0)
    satisfaction: float = Field(1.0, ge=0)


class Network(Section):
    """The performance network. What is left out takes the value of the `preset`."""

    preset: Literal["default", "paper"] = Field("default", description="Values to start from")
    width: int = Field(32, ge=8, le=1024, description="Features of each branch, d")
    latents: int = Field(16, ge=2, le=512, description="Latent dimensions, k")
    main_weight: float = Field(0.7, gt=0, le=1, description="Share of the loss on the score, λ")
    latent_penalty: Share = Field(1e-5, description="Weight of the latents' squared length")
    dropout: float = Field(0.3, ge=0, le=0.9, description="In dense and fusion layers")
    velocities: bool = Field(True, description="Give the joints' velocities, not only places")
    spread: bool = Field(True, description="Fuse the SD over members beside their mean")
    max_lag: float = Field(2.0, ge=0, le=3, description="Seconds of lagged agreement; 0 for none")
    centre_pictures: bool = Field(True, description="Part a member's looks from what changes")
    picture_dropout: float = Field(0.25, ge=0, le=0.9, description="Samples without pictures")
    vet_pictures: bool = Field(True, description="Keep pictures only if validation shows a gain")
    calibrate: bool = Field(True, description="Fit the score's scale on the validation teams")
    learning_rate: float = Field(4e-3, gt=0, le=1, description="AdamW's, at the start")
    weight_decay: Share = Field(1e-5, description="AdamW's")
    schedule: Literal["cosine", "steps"] = Field("cosine", description="How the rate falls")
    batch: int = Field(8, ge=1, le=256, description="Samples in an update")
    epochs: int = Field(40, ge=1, le=10_000, description="Most epochs")
    epoch_updates: int = Field(10, ge=1, description="Fewest updates in an epoch")
    whole_epochs: bool = Field(False, description="An epoch has as many clips as the meetings")
    validate_every: int = Field(5, ge=1, description="Epochs between validations")
    patience: int = Field(20, ge=1, description="Epochs with no better validation MAE to stop at")
    min_updates: int = Field(200, ge=0, description="Updates before which it does not stop early")
    balance_teams: bool = Field(True, description="Draw teams equally, rather than meetings")
    backbone: Literal["auto", "frozen", "end-to-end"] = Field(
        "auto", description="Whether the ResNet learns; auto is end-to-end on a GPU"
    )
    checkpoint: str | None = Field(None, description="A ResNet of your own, as safetensors")
    views: int = Field(2, ge=1, le=16, description="Plain and augmented views of a frozen clip")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field("auto", description="Where it runs")

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: object) -> object:
        if not isinstance(given, dict) or given.get("preset") != "paper":
            return given
        additions = dict.fromkeys(("velocities", "spread", "calibrate", "balance_teams"), False)
        sizes = {"width": 256, "latents": 64, "max_lag": 0.0, "learning_rate": 1e-4}
        schedule = {"epochs": 100, "epoch_updates": 1, "validate_every": 1}
        schedule |= {"patience": 15, "min_updates": 0}
        pictures = {"centre_pictures": False, "picture_dropout": 0.0, "vet_pictures": False}
        return additions | sizes | schedule | pictures | {"whole_epochs": True} | given


class Performance(Section):
    """The label and the cross-validation of the performance models."""

    outcomes: dict[str, Outcome] = Field({}, description="The indicators that make the label")
    weights: Weights = Field(Weights(), description="Of each dimension; 1 if left out")
    folds: int = Field(5, ge=3, le=100, description="Folds of the cross-validation")
    repeats: int = Field(1, ge=1, le=100, description="Times that it is repeated with new folds")
    model: PerformanceModel = Field(
        "stack", description="What predicts: the `stack` of all models, or one by its name"
    )
    permutations: int = Field(999, ge=0, le=9_999, description="For the test of skill; 0 for none")
    seed: int = Field(0, ge=0, description="Seed of the folds, the network, tests and intervals")
    streams: tuple[Stream, ...] = Field(
        ("skeletons", "pictures", "signals"), description="What the network reads; none to skip it"
    )
    search_main_weights: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        (0.5, 0.7, 0.9), description="Values of λ that `--search` tries"
    )
    search_latents: tuple[Annotated[int, Field(ge=2, le=512)], ...] = Field(
        (16, 64), description="Values of k that `--search` tries"
    )
    network: Network = Field(
        Network(), description="See [the network](performance.md#network-settings)"
    )

    @property
    def columns(self) -> list[str]:
        """The columns of meetings.csv that hold numbers, if it has them."""
        scales = (scale for outcome in self.outcomes.values() for scale in outcome.scales.values())
        return [*self.outcomes, *(item for scale in scales for item in scale.key or ())]


class Settings(Section):
    """The whole of teamsignals.toml."""

    time: Time = Time()
    cleaning: Cleaning = Cleaning()
    synchrony: Synchrony = Synchrony()
    chance: Chance = Chance()
    mixtures: Mixtures = Mixtures()
    video: Video = Video()
    speech: Speech = Speech()
    words: Words = Words()
    output: Output = Output()
    cohesion: Cohesion = Cohesion()
    performance: Performance = Performance()

    def changed(self, **sections: Mapping[str, object]) -> "Settings":
        """Copy these settings with other values in some sections, as in `time={"window": 5}`.

        Raises an InputError for whatever would be wrong in teamsignals.toml.
        """
        return checked_settings(sections, self)

    def measuring_as(self, trained: "Settings") -> "Settings":
        """Take over the settings that a model was `trained` with, to score a study with these.

        The study keeps its labels, its outcomes and any detector that it names. The model's
        detector is a file, which is used where it exists.
        """
        kept = self.model_dump(include=_LEFT_TO_THE_STUDY)
        detector = trained.video.detector
        usable = detector if detector and Path(detector).is_file() else None
        kept["video"]["detector"] = self.video.detector or usable
        labels = {"cohesion": self.cohesion, "performance": self.performance}
        return trained.model_copy(update=labels).changed(**kept)

    def detector_notes(self, trained: "Settings") -> list[Note]:
        """Warn if these settings, from `measuring_as`, lack the detector of training."""
        if self.video.detector or not trained.video.detector:
            return []
        text = (
            f"The model was trained with the detector {trained.video.detector}, which is not here, "
            "so the built-in one finds the people in any video. Give its path as video.detector."
        )
        return [Note("Model", text, urgent=True)]

    @property
    def wants_trajectories(self) -> bool:
        """Whether dense trajectories are to be computed."""
        return self.output.features == "paper" or self.output.trajectories


def checked_settings(given: Mapping[str, object], base: Settings | None = None) -> Settings:
    """Build settings from a user's sections, or raise an InputError with all that is wrong.

    What is not `given` is taken from `base`, or else has its default.
    """
    problems: list[str] = []
    sections = _normalise_keys(given, Settings, "", problems)
    for name, section in base or ():
        new = sections.get(name, {})
        sections[name] = dict(section) | new if isinstance(new, dict) else new
    try:
        settings = Settings.model_validate(sections)
        problems += _contradictions(settings)
    except ValidationError as error:
        problems += map(_error_message, error.errors())
    if problems:
        raise InputError(*problems)
    return settings


def _normalise_keys(given: Any, model: type[BaseModel], prefix: str, problems: list[str]) -> Any:
    """Respell the user's keys as the settings' names; drop and report unknown ones."""
    if not isinstance(given, Mapping):
        return given
    known: dict[str, Any] = {}
    for spelling, value in given.items():
        name = re.sub(r"[ -]", "_", name_key(str(spelling)))
        if name not in model.model_fields:
            problems.append(_unknown_key_message(prefix, spelling, model))
            continue
        annotation = model.model_fields[name].annotation
        section, inner = _section_type(annotation), f"{prefix}{name}."
        if name in known:
            problems.append(f"{prefix}{name} is given twice; remove one.")
        elif isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            problems.append(f"{prefix}{name} is no switch; give it a value, or remove it.")
        elif section and isinstance(value, Mapping) and str in get_args(annotation):
            known[name] = {
                key: _normalise_keys(subsection, section, f"{inner}{key}.", problems)
                for key, subsection in value.items()
            }
        elif section:
            known[name] = _normalise_keys(value, section, inner, problems)
        elif isinstance(value, str) and name_key(value) in get_args(annotation):
            known[name] = name_key(value)
        else:
            known[name] = value
    return known


def _section_type(annotation: Any) -> type[BaseModel] | None:
    """Find the section class in a type such as `Codes | None` or `dict[str, Outcome]`."""
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def _unknown_key_message(prefix: str, name: str, model: type[BaseModel]) -> str:
    sections = (
        section
        for section, field in Settings.model_fields.items()
        if name_key(name) in getattr(field.annotation, "model_fields", ())
    )
    if right_section := next(sections, None):
        fix = f" Move it under the line [{right_section}]."
    elif name_key(name) == "format":
        fix = " Put it on the first line, in lower case."
    else:
        fix = did_you_mean(name, model.model_fields) or f" There are {listing(model.model_fields)}."
    return f"{prefix}{name} is not a setting.{fix}"


def _contradictions(settings: Settings) -> Iterator[str]:
    """Describe settings that are each in range, but cannot hold together."""
    segment = settings.time.segment
    for name, seconds in (
        ("time.window", settings.time.window),
        ("synchrony.max_lag", settings.synchrony.max_lag),
    ):
        if 2 * seconds > segment:
            yield f"{name} is {seconds:g} s, over half of time.segment ({segment:g} s); shorten it."
    synchrony = settings.synchrony
    if synchrony.low_frequency >= synchrony.high_frequency:
        yield "synchrony.low_frequency is not under synchrony.high_frequency; give a band in Hz."
    if 2 * synchrony.stretch_lag > synchrony.stretch:
        yield "synchrony.stretch_lag is over half of synchrony.stretch; shorten it."
    for name, outcome in settings.performance.outcomes.items():
        for task, scale in outcome.scales.items():
            place = f"performance.outcomes.{name}"
            if task:
                place += f".by_task.{task}"
            if not scale.ends and (task or not outcome.by_task):
                yield f"{place} needs both worst and best; give its scale's ends."
            elif scale.ends and scale.ends[0] == scale.ends[1]:
                yield f"{place} has equal worst and best; give its scale's ends."
            if scale.key and sorted(scale.key.values()) != list(range(1, len(scale.key) + 1)):
                yield f"{place}.key should give each rank from 1 to {len(scale.key)} once."
    classes: dict[str, str] = {}
    for name, codes in settings.cohesion.codes or ():
        for code in codes:
            if (first := classes.setdefault(name_key(code), name)) != name:
                yield f"cohesion.codes lists {code} under both {first} and {name}; keep one."


def _error_message(error: ErrorDetails) -> str:
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "missing":
        return f"{name} is missing; add it."
    expected = (
        _TYPE_MESSAGES.get(error["type"]) or error["msg"].removeprefix("Input ").split(", un")[0]
    )
    return f"{name} is {error['input']!r}, but {expected}."
