"""teamsignals.toml, read and written."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.settings import Network, Settings
from teamsignals.core.text import name_key
from teamsignals.core.version import STUDY_FORMAT
from teamsignals.formats.study_paths import absolute, local_path
from teamsignals.formats.table import read_text

SETTINGS_FILE = "teamsignals.toml"
# All that a study with default settings needs in that file.
FORMAT_LINE = f"format = {STUDY_FORMAT}  # of the study's tables; settings go below\n".encode()

_SYNTAX = (
    "Write one setting a line, as name = 1.5, name = true or "
    'name = "text", with a decimal point and straight quotation marks. Write paths with /.'
)
_EXPECTED = {
    "model_type": "should be a section, with its name in square brackets",
    "dict_type": "should be a section, with its name in square brackets",
    "tuple_type": 'should be a list, such as ["a", "b"]',
    "string_type": "should be text in quotation marks",
}


class NewerStudyError(InputError):
    """A study whose tables may mean something else than they do to this version."""


def read_settings(path: Path) -> Settings:
    """The settings in a file, or an InputError with all that is wrong with them."""
    text = read_text(path).replace("\xa0", " ")  # as pasted from a web page
    try:
        given = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} cannot be read: {error}. {_SYNTAX}") from None
    problems: list[str] = []
    version = given.pop("format", 1)
    if type(version) is not int or version < 1:
        problems.append(f"format is {version!r}; write format = {STUDY_FORMAT}, or remove it.")
    elif version > STUDY_FORMAT:
        raise NewerStudyError(
            f"{path.name}: this study has format {version}, from a newer teamsignals, and this one "
            f"reads up to {STUDY_FORMAT}; upgrade to open it."
        )
    given = _respelled(given, Settings, "", problems)
    try:
        settings = Settings.model_validate(given)
        problems += _contradictions(settings)
    except ValidationError as error:
        problems += map(_sentence, error.errors())
    if problems:
        raise InputError(*(f"{path.name}: {problem}" for problem in problems))
    return _with_whole_paths(settings, absolute(path.parent))


def _with_whole_paths(settings: Settings, folder: Path) -> Settings:
    """The files that settings name lie relative to the study, like its recordings."""
    given = settings.model_dump()
    files = (given["video"], "detector"), (given["performance"]["network"], "checkpoint")
    for section, name in files:
        section[name] = str(local_path(section[name], folder)) if section[name] else None
    return Settings.model_validate(given)


def settings_bytes(settings: Settings) -> bytes:
    """Every setting, defaults too, so that the file means the same to a later version.

    The network's are left to its preset where they can be, or changing that would do nothing.
    """
    written = settings.model_dump(exclude_none=True)
    network = written["performance"].pop("network")
    preset = Network(preset=network["preset"]).model_dump() | {"preset": Network().preset}
    if own := {name: value for name, value in network.items() if value != preset[name]}:
        written["performance"]["network"] = own
    return FORMAT_LINE + b"\n" + tomli_w.dumps(written).encode()


def _section(annotation: Any) -> type[BaseModel] | None:
    """The section that a setting is, may be, or holds one of under each name."""
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def _respelled(given: Any, model: type[BaseModel], prefix: str, problems: list[str]) -> Any:
    """`given` under the settings' own names, without those that are unknown."""
    if not isinstance(given, dict):
        return given
    known: dict[str, Any] = {}
    for spelling, value in given.items():
        name = re.sub(r"[ -]", "_", name_key(spelling))
        if name not in model.model_fields:
            problems.append(_unknown(prefix, spelling, model))
            continue
        annotation = model.model_fields[name].annotation
        section, inner = _section(annotation), f"{prefix}{name}."
        if name in known:
            problems.append(f"{prefix}{name} is given twice; remove one.")
        elif isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            problems.append(f"{prefix}{name} is no switch; give it a value, or remove it.")
        elif section and isinstance(value, dict) and str in get_args(annotation):
            known[name] = {
                key: _respelled(own, section, f"{inner}{key}.", problems)
                for key, own in value.items()
            }
        elif section:
            known[name] = _respelled(value, section, inner, problems)
        elif isinstance(value, str) and name_key(value) in get_args(annotation):
            known[name] = name_key(value)
        else:
            known[name] = value
    return known


def _unknown(prefix: str, name: str, model: type[BaseModel]) -> str:
    homes = (
        section
        for section, field in Settings.model_fields.items()
        if name_key(name) in getattr(field.annotation, "model_fields", ())
    )
    if home := next(homes, None):
        fix = f" Move it under the line [{home}]."
    elif name_key(name) == "format":
        fix = " Put it on the first line, in lower case."
    else:
        fix = did_you_mean(name, model.model_fields) or f" There are {listing(model.model_fields)}."
    return f"{prefix}{name} is not a setting.{fix}"


def _sentence(error: ErrorDetails) -> str:
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "missing":
        return f"{name} is missing; add it."
    expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Input ").split(", un")[0]
    return f"{name} is {error['input']!r}, but {expected}."


def _contradictions(settings: Settings) -> Iterator[str]:
    """Settings that are each in range, but cannot hold together."""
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
            place = f"performance.outcomes.{name}" + (task and f".by_task.{task}")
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
