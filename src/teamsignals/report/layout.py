"""What every page shares: templates, scripts, the content policy and the table of recordings."""

import base64
import csv
import hashlib
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from math import isfinite
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from teamsignals.core.study import Source, Study
from teamsignals.core.version import __version__
from teamsignals.formats.study.paths import absolute
from teamsignals.formats.study.sources import AUTOMATIC
from teamsignals.formats.study.writer import study_table_files
from teamsignals.formats.tables.cells import NUMBER
from teamsignals.formats.tables.table import FORMULA_START
from teamsignals.report.figures import Spec
from teamsignals.report.style import FILTERS

SCRIPT = "scripts/figures.js"

_TABLES_SCRIPT = "tables.js"
_OUR_SCRIPTS = (
    _TABLES_SCRIPT,
    "draw.js",
    "page.js",
    "player.js",
    "corrections.js",
    "boxes.js",
    "editor.js",
)
_NEIGHBOURS = "'self' file:"  # browsers differ on whether a neighbouring file is 'self'


class Link(NamedTuple):
    """A page, by its path from the report's folder."""

    name: str
    path: str


class Recordings:
    """recordings.csv for a page: the player finds its files in it, and the editor saves it.

    It is the table of a resolved `study`, cell for cell as it is written to `folder`. `rows` are
    each meeting's sources that are files, by their place in `table["rows"]`. `fingerprints` stand
    for the content of those files.
    """

    SCRIPT = "recordings.js"

    def __init__(self, study: Study, folder: Path, fingerprints: Iterable[str] = ()) -> None:
        self.study = study
        written = study_table_files(study, folder)["recordings.csv"]
        header, *cells = csv.reader(io.StringIO(written.decode("utf-8-sig"), newline=""))
        self.table: Spec = {
            # Unsaved corrections are kept under this key, so none reach other recordings.
            "key": hashlib.sha256(written + "".join(fingerprints).encode()).hexdigest()[:16],
            "automatic": AUTOMATIC,
            "header": header,
            "rows": cells,
            "formula": FORMULA_START,
            "number": NUMBER,
        }
        sources = [(meeting.name, row) for meeting in study.meetings for row in meeting.sources]
        self.rows: dict[str, dict[int, Source]] = defaultdict(dict)
        for place, (meeting, row) in enumerate(sources):
            if row.path.is_file():
                self.rows[meeting][place] = row
        self.spells_out_paths = any(_through_root(row.path, folder) for _, row in sources)

    def of_meeting(self, name: str) -> "Recordings":
        """Keep what a meeting's page needs if it loads the `script`, to send it to a worker."""
        part = copy(self)
        part.study, part.table = replace(self.study, meetings=(), ratings=()), {}
        part.rows = {name: self.rows[name]}
        return part

    def script(self) -> tuple[str, bytes]:
        """Write the table as a file that pages load, and that stays behind when one is shared."""
        return self.SCRIPT, f"window.recordings = {json.dumps(self.table)};\n".encode()

    def playlist(self, meeting: str) -> list[Spec]:
        """List each recording once, with its place on the meeting's clock."""
        files: dict[object, Spec] = {}
        for place, row in self.rows[meeting].items():
            if row.kind in ("video", "audio"):
                new = {"row": place, "name": row.path.name, **row.clock._asdict()}
                files.setdefault((row.path, row.clock), new)[row.kind] = True
        return sorted(files.values(), key=lambda file: file["offset"])

    def without_folders(self, message: str) -> str:
        """Replace the recordings' paths in a message with their names."""
        folders = {row.path.parent for meeting in self.study.meetings for row in meeting.sources}
        for folder in sorted(folders, reverse=True):
            if folder.name:
                message = message.replace(f"{folder}{os.sep}", "")
        return message


def render(
    template: str,
    *,
    root: str | None = None,
    figures: bool = True,
    scripts: bool = True,
    recordings: Recordings | None = None,
    **values: object,
) -> str:
    """Render a page. `root` leads from it to the report's folder; with None, it holds its script.

    The page may run that one script, and can reach no address. With `recordings` it may play
    local files, and holds their table itself if it stands alone and no path is given away.
    Without `figures`, its script only fits tables to the screen; without `scripts`, it has none.
    """
    inline, allowed = "", []
    apart = recordings is not None and (root is not None or recordings.spells_out_paths)
    if scripts and (root is None or not figures):
        inline = _script() if figures else _source(_TABLES_SCRIPT)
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


@cache
def environment() -> Environment:
    """Set up the templates and their filters. All text is escaped."""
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


def shared_files() -> Iterator[tuple[str, bytes]]:
    """Yield the files that pages load when they are rendered with a `root`."""
    yield SCRIPT, _script().encode()


def script_hash(script: str) -> str:
    """Name an inline script as a content policy does."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


@cache
def _script() -> str:
    """Join Plotly's bundled script, found without importing plotly, and ours."""
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    ours = "".join(map(_source, _OUR_SCRIPTS))
    return f"{plotly.read_text('utf-8')}\n;{{\n{ours}}}"


def _source(name: str) -> str:
    return (files("teamsignals.report") / "templates" / name).read_text("utf-8")


def _through_root(path: Path, folder: Path) -> bool:
    """Tell whether the way from `folder` to `path` climbs so far that it holds the whole path."""
    return path.parts[:2] != absolute(folder).parts[:2]
