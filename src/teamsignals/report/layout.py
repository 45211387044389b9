"""What every page shares: templates, scripts and the content policy."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from teamsignals.core.version import __version__
from teamsignals.report.writing import FILTERS

if TYPE_CHECKING:
    from teamsignals.report.recordings import Recordings

SCRIPT = "scripts/figures.js"

_OUR_SCRIPTS = ("draw.js", "page.js", "player.js", "corrections.js", "boxes.js", "editor.js")
_NEIGHBOURS = "'self' file:"  # browsers differ on whether a neighbouring file is 'self'


class Link(NamedTuple):
    """A page, by its path from the report's folder."""

    name: str
    path: str


@cache
def _script() -> str:
    """Plotly's bundled script, found without importing plotly, and ours."""
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    folder = files("teamsignals.report") / "templates"
    ours = "".join((folder / name).read_text("utf-8") for name in _OUR_SCRIPTS)
    return f"{plotly.read_text('utf-8')}\n;{{\n{ours}}}"


def shared_files() -> Iterator[tuple[str, bytes]]:
    """What pages that are rendered with a `root` load."""
    yield SCRIPT, _script().encode()


@cache
def environment() -> Environment:
    """The templates and their filters. All text is escaped."""
    environment = Environment(
        loader=PackageLoader("teamsignals.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update({function.__name__: function for function in FILTERS})
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.tests["known"] = isfinite
    environment.globals.update(version=__version__, quote=quote, trail=[])
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def script_hash(script: str) -> str:
    """How a content policy names an inline script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def render(
    template: str,
    *,
    root: str | None = None,
    figures: bool = True,
    recordings: "Recordings | None" = None,
    **values: object,
) -> str:
    """A page. `root` leads from it to the report's folder; with None, it holds its own script.

    The page may run that one script, and can reach no address. With `recordings` it may play
    local files, and holds their table itself if it stands alone and no path is given away.
    """
    inline, allowed = "", []
    apart = recordings is not None and (root is not None or recordings.spells_out_paths)
    if figures and root is None:
        inline = _script()
        allowed.append(script_hash(inline))
    if apart or (figures and root is not None):
        allowed.append(_NEIGHBOURS)
    return (
        environment()
        .get_template(template)
        .render(
            root=root,
            allowed_scripts=" ".join(allowed) or "'none'",
            allowed_files=_NEIGHBOURS if recordings else "",
            recordings=recordings,
            recordings_apart=apart,
            inline_script=inline,
            script=SCRIPT if figures else "",
            **values,
        )
    )
