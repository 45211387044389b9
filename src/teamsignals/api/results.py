"""A results folder, opened for use from Python."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.files import sha256
from teamsignals.core.signal_types import type_of
from teamsignals.core.terms import SUMMARY_CHANNEL, TEAM_TEST, WHOLE_TEAM
from teamsignals.core.text import file_name
from teamsignals.core.version import RUN_FILE
from teamsignals.pipeline.results_folder import read_run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PathName: TypeAlias = str | PathLike[str]

# These stay text even where they look like numbers, as a person called 007 does.
_TEXT_COLUMNS = (
    *("meeting", "team", "scope", "person", "person_a", "person_b", "task_type"),
    *("signal", "channel", "measure", "statistic"),
    *("rater", "item", "role", "coder", "aliases", "path", "select"),
    *("from_person", "to_person", "kind"),
)
# With a leading zero, digits are a code and not a quantity.
_NUMBER = r"[+-]?(?:(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|inf)"

_PREVIEWS = ("effects", "metrics", "predictions", "by_meeting")  # a notebook shows the first found
_PREVIEW_SIZE = (40, 10)  # the most rows and columns of that
_MOST_PROBLEMS = 10  # listed above it


@dataclass(frozen=True)
class Results:
    """The folder that a command wrote. A notebook shows its main table, and any problems.

    Attributes
    ----------
    folder : Path
        Where it is. After training, this is the `model` to predict with.
    run : dict
        All of its run.json.
    report : Path
        The report, a page that opens in any browser.
    methods : str
        The text of methods.txt, for a paper: what was done, with versions and references.
    failures : dict of str to str
        The meetings that could not be analyzed, each with the reason.
    notes : dict of str to list
        What was left out and why, by meeting; under "" for the whole study. A note has a
        `subject` and a `text`, and is `urgent` if it tells of a damaged or suspect recording.

    Examples
    --------
    >>> results = teamsignals.open_results("pilot-results/analyze")
    >>> results.report.name, results.failures
    ('report.html', {})
    """

    folder: Path
    run: dict[str, Any]

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from markupsafe import Markup

        from teamsignals.report.layout import environment

        tables, (rows, columns) = self._names("", ".csv"), _PREVIEW_SIZE
        problems = [f"{meeting} failed: {why}" for meeting, why in self.failures.items()]
        problems += [
            f"{meeting}, {note.subject}: {note.text}".removeprefix(", ")
            for meeting, notes in self.notes.items()
            for note in notes
            if note.urgent
        ]
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = ["The report has more."]
        preview = ""
        if name := next((name for name in _PREVIEWS if name in tables), None):
            table = self.table(name).iloc[:, :columns]
            preview = table.to_html(index=False, max_rows=rows, na_rep="", float_format=_rounded)
        page = environment().get_template("results.html")
        escaped = Markup(preview)  # by pandas
        return page.render(results=self, tables=tables, problems=problems, preview=escaped)

    @property
    def report(self) -> Path:
        """The path of the report."""
        return self.folder / "report.html"

    @property
    def methods(self) -> str:
        """The text of methods.txt."""
        return self._file("", "methods", ".txt", "text").read_text("utf-8")

    @property
    def failures(self) -> dict[str, str]:
        """The meetings that could not be analyzed, each with the reason."""
        return dict(self.run["failures"])

    @property
    def notes(self) -> dict[str, list[Note]]:
        """What was left out and why, by meeting. Notes on the whole study are under ""."""
        return {name: [Note(**note) for note in notes] for name, notes in self.run["notes"].items()}

    def table(self, name: str) -> "pd.DataFrame":
        """Read a result table, also one that a spreadsheet has saved since.

        Parameters
        ----------
        name : str
            The file's name without .csv, such as "people", "pairs", "teams" or "features".

        Returns
        -------
        pandas.DataFrame
            Names stay text, also 007 and NA.

        Raises
        ------
        InputError
            If the run wrote no such table. The message lists those that it did.

        References
        ----------
        docs/results.md

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> results.table("people")["person"].unique().tolist()
        ['A1', 'A2', 'A3']
        """
        import pandas as pd

        from teamsignals.formats.tables.table import read_table
        from teamsignals.formats.tables.writer import read_written

        path = self._file("", name, ".csv", "table")
        if sha256(path) == self.run["files"][path.relative_to(self.folder).as_posix()]:
            return pd.DataFrame(
                {name: _numbers_or_text(cells) for name, cells in read_written(path).items()}
            )
        # A spreadsheet has saved it since, with a delimiter and a decimal mark of its choice.
        table = read_table(path, ("meeting",))
        columns: dict[str, object] = {}
        for position, column in enumerate(table.header):
            numbers, faulty = table.try_numbers(position)
            is_text = column in _TEXT_COLUMNS or faulty.any()
            columns[column] = pd.array(table.text(position), "str") if is_text else numbers
        return pd.DataFrame(columns)

    def signal(self, meeting: str, name: str) -> "pd.DataFrame":
        """Read one of a meeting's signals.

        Parameters
        ----------
        meeting : str
            The meeting's name.
        name : str
            The signal's name, such as "motion" or "pose".

        Returns
        -------
        pandas.DataFrame
            A row for each time and person, in seconds on the meeting's clock.

        Raises
        ------
        InputError
            If the meeting has no such signal. The message lists those that it has.

        References
        ----------
        docs/results.md

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> results.signal("sim-A-1", "motion").columns.tolist()
        ['time', 'person', 'value']
        """
        import pandas as pd

        folder = f"signals/{file_name(meeting)}/"
        return pd.read_parquet(self._file(folder, file_name(name), ".parquet", "signal"))

    def wide(self, scope: Literal["meeting", "segment"] = "meeting") -> "pd.DataFrame":
        """Get a table with a column for each measure, named as in features.csv.

        Parameters
        ----------
        scope : "meeting" or "segment"
            What a row is. Meetings come with their mean ratings, as in by_meeting.csv.

        Returns
        -------
        pandas.DataFrame
            With the columns of meetings.csv before the measures.

        References
        ----------
        docs/results.md

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> results.wide().set_index("meeting")["people"].to_dict()["sim-A-1"]
        3.0
        """
        if scope == "meeting":
            return self.table("by_meeting")
        if scope != "segment":
            raise InputError(f"There is no scope {scope}; there are meeting and segment.")
        return self.table("segments").merge(self.table("features"), on=["meeting", "start", "end"])

    def plot_turns(self, meeting: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw who spoke when.

        Parameters
        ----------
        meeting : str, optional
            The meeting's name. It is needed if there are several.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            To restyle through its `axes`, and to save with `savefig`.

        References
        ----------
        docs/api.md#figures

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> results.plot_turns("sim-A-1").savefig("turns.pdf")
        """
        from teamsignals.report.plots import draw_turns

        meeting, turns = self._meeting(meeting), self.table("turns")
        if (turns := turns[turns["meeting"] == meeting]).empty:
            raise InputError(f"{meeting} has no turns to draw.")
        return draw_turns(turns, self._colours(meeting), ax)

    def plot_signal(
        self,
        meeting: str | None = None,
        name: str | None = None,
        *,
        smooth: float = 0.0,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw each person's signal over time, with gaps where it is unknown.

        Parameters
        ----------
        meeting, ax
            As in `plot_turns`.
        name : str, optional
            The signal; by default "motion", or else the first. Of several axes, their length is
            drawn.
        smooth : float
            The length of a moving average, in seconds.

        Returns
        -------
        matplotlib.figure.Figure

        References
        ----------
        docs/api.md#figures

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> len(results.plot_signal("sim-A-1", "motion", smooth=2).axes[0].lines)
        3
        """
        from teamsignals.report.plots import draw_signal

        meeting = self._meeting(meeting)
        name = name or _main_signal(self._names(f"signals/{file_name(meeting)}/", ".parquet"))
        table = self.signal(meeting, name).set_index(["time", "person"])
        if "joint" in table:
            raise InputError(f"{name} holds skeletons. Draw a signal of theirs, such as lean.")
        several = table.shape[1] > 1
        values = (
            (table**2).sum(axis=1, skipna=False) ** 0.5 if several else table.iloc[:, 0]
        ).unstack()
        if smooth > 0 and len(values) > 1:
            rows = max(round(smooth / (values.index[1] - values.index[0])), 1)
            values = values.rolling(rows, 1, center=True).mean().where(values.notna())
        signal = type_of(name, {})
        unit = "g" if signal.form == "axes" else ""  # a series that was imported has its own
        return draw_signal(
            values, f"{signal.title} ({unit})" if unit else signal.title, self._colours(meeting), ax
        )

    def plot_synchrony(
        self,
        meeting: str | None = None,
        signal: str | None = None,
        *,
        measure: str = TEAM_TEST["measure"],
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the team's synchrony in each segment, beside chance.

        Parameters
        ----------
        meeting, ax
            As in `plot_turns`.
        signal : str, optional
            By default "motion", or else the first that has the measure.
        measure : str
            Any of teams.csv. That of pairs is their mean.

        Returns
        -------
        matplotlib.figure.Figure

        References
        ----------
        docs/api.md#figures

        Examples
        --------
        >>> results = teamsignals.open_results("pilot-results/analyze")
        >>> results.plot_synchrony("sim-A-1").axes[0].get_ylabel()
        'Synchrony (r)'
        """
        from teamsignals.core.dictionary import dictionary
        from teamsignals.report.plots import draw_synchrony

        meeting, rows = self._meeting(meeting), self.table("teams")
        rows = rows[(rows["meeting"] == meeting) & (rows["scope"] == "segment")]
        rows = rows[rows["statistic"].isin([TEAM_TEST["statistic"], WHOLE_TEAM])]
        rows = _rows_of(rows, "measure", measure, meeting)
        rows = _rows_of(rows, "signal", signal or _main_signal(list(rows["signal"])), meeting)
        channels = list(rows["channel"])
        rows = rows[
            rows["channel"] == (SUMMARY_CHANNEL if SUMMARY_CHANNEL in channels else channels[0])
        ]
        terms = dictionary().query("name == @measure and table.str.contains('teams')")
        title, unit = terms[["title", "unit"]].iloc[0] if len(terms) else (measure, "")
        return draw_synchrony(rows, f"{title} ({unit})" if unit else title, ax)

    def plot_effects(
        self,
        to: str | None = None,
        *,
        level: Literal["between", "within"] = "between",
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the effects that `relate` found, raw and adjusted, as a forest plot.

        Parameters
        ----------
        to : str, optional
            The outcome; by default the first.
        level : "between" or "within"
            Which effects to draw: those between meetings, or within them.
        ax
            As in `plot_turns`.

        Returns
        -------
        matplotlib.figure.Figure

        References
        ----------
        docs/api.md#figures

        Examples
        --------
        >>> design = teamsignals.Design(teams=6, meetings=1, minutes=2, kinds=("turns",))
        >>> study = teamsignals.simulate_study("six-teams", design)
        >>> results = teamsignals.relate(study, to="task_score", jobs=1)
        >>> results.plot_effects().savefig("effects.svg")
        """
        from teamsignals.report.plots import draw_effects

        rows = self.table("effects")
        rows = _rows_of(rows, "to", to or rows["to"].iloc[0], "effects.csv")
        return draw_effects(_rows_of(rows, "level", level, "effects.csv"), ax)

    def _meeting(self, name: str | None) -> str:
        """Check a meeting's name, which may be left out if there is only one."""
        names = self.table("meetings")["meeting"].tolist()
        if name is None and len(names) == 1:
            return str(names[0])
        if name is None or name not in names:
            raise InputError(f"Name one of the meetings: {listing(names)}.")
        return name

    def _colours(self, meeting: str) -> dict[str, str]:
        """Colour the people of a meeting's team, as the report does."""
        from teamsignals.report.style import person_colours

        teams = self.table("meetings").set_index("meeting")["team"]
        people = self.table("people").groupby("meeting", sort=False)["person"].unique()
        return person_colours(list(people[teams[people.index] == teams[meeting]]))

    def _names(self, folder: str, suffix: str) -> list[str]:
        """List the files of one type that the run wrote to one of its folders, without endings."""
        return [
            file.removeprefix(folder).removesuffix(suffix)
            for file in self.run["files"]
            if file.startswith(folder) and file.endswith(suffix)
        ]

    def _file(self, folder: str, name: str, suffix: str, what: str) -> Path:
        """Find one of the files that the run wrote, or raise an error that lists the others."""
        if name not in (available := self._names(folder, suffix)):
            raise InputError(
                f"{self.folder / folder} has no {what} called {name}; it has "
                f"{listing(available) or 'none'}."
            )
        return self.folder / f"{folder}{name}{suffix}"


def open_results(folder: PathName) -> Results:
    """Open the results of an earlier run.

    Parameters
    ----------
    folder : path
        The folder that any command wrote.

    Returns
    -------
    Results

    Raises
    ------
    InputError
        If it is no results folder, or a newer teamsignals wrote it.

    References
    ----------
    docs/results.md

    Examples
    --------
    >>> teamsignals.open_results("pilot-results/analyze").run["command"]
    'analyze'
    """
    if not (run := read_run(Path(folder))):
        raise InputError(f"{folder} has no {RUN_FILE}, so it is no results folder.")
    return Results(Path(folder), run)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _main_signal(names: list[str]) -> str:
    """Choose the signal that a report would show first."""
    return min(names, key=lambda name: type_of(name, {}).order, default="motion")


def _rows_of(table: "pd.DataFrame", column: str, value: str, owner: str) -> "pd.DataFrame":
    """Select the rows that have a value, or raise an error that lists the others."""
    if value not in (known := list(table[column].unique())):
        raise InputError(f"{owner} has no {column} {value}; it has {listing(known) or 'none'}.")
    return table[table[column] == value]


def _numbers_or_text(cells: "pd.Series") -> "pd.Series":
    """Convert a column of text to numbers if that is what it holds."""
    from teamsignals.formats.tables.cells import MISSING

    if cells.name in _TEXT_COLUMNS:
        return cells
    is_number = cells.str.fullmatch(_NUMBER)
    # Among numbers, a user's NA is unknown. With no number beside it, it is a word.
    unknown = MISSING if is_number.any() else ("",)
    if not cells[~is_number].str.lower().isin(unknown).all():
        return cells
    return cells.where(is_number).astype("double[pyarrow]").astype(float)
