"""`analyze`: from recordings to tables and a report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Literal, get_args

from teamsignals.api.results import PathName, Results, open_results
from teamsignals.api.run import Run, changed_recordings, load_study, start_run
from teamsignals.core.errors import InputError, listing
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.settings import FeatureSet, Settings
from teamsignals.pipeline.workers import Pool, kept_running, map_ahead, workers_of

if TYPE_CHECKING:
    from teamsignals.pipeline.executor import Analysis, Progress
    from teamsignals.pipeline.results_folder import Content

Audience = Literal["researcher", "team"]

_MANY = 100  # meetings, whose pages take as long to draw as processes take to start

# Files that are checked for being writable before the work. Others are named only afterwards.
ALWAYS_WRITTEN = (
    *("report.html", "summary.xlsx", "teamsignals.toml", "recordings.csv", "meetings.csv"),
    *("turns.csv", "people.csv", "pairs.csv", "teams.csv", "segments.csv", "features.csv"),
    *("transitions.csv", "moments.csv", "by_meeting.csv", "methods.txt"),
)


def analyze(
    *inputs: PathName,
    out: PathName | None = None,
    each: bool = False,
    features: FeatureSet | None = None,
    speakers: int | None = None,
    audience: Audience = "researcher",
    jobs: int | None = None,
    cluster: str | None = None,
    progress: "Progress | None" = None,
) -> Results:
    """Measure a study, or the recordings of one meeting, and write tables and a report.

    Settings belong to the study, in its teamsignals.toml. Finished work is taken from the cache.

    Parameters
    ----------
    *inputs : path
        A study folder, a folder that Zoom saved, or the recordings of one meeting.
    out : path, optional
        The results folder; by default NAME-results/COMMAND in the working folder.
    each : bool
        Take every file as a separate meeting, all of one team.
    features : "extended" or "paper", optional
        The columns of features.csv; by default as in the study's settings.
    speakers : int, optional
        How many people speak into a shared microphone; estimated by default.
    audience : "researcher" or "team"
        With "team", the report is one printable page for each team, which shows no individual.
    jobs : int, optional
        How many cores to use; all by default.
    cluster : str, optional
        The address of a Dask scheduler, whose workers then do the work.
    progress : callable, optional
        Called with the share of the work that is done, from 0 to 1.

    Returns
    -------
    Results
        A meeting that fails is listed in its `failures`, and does not stop the others.

    Raises
    ------
    InputError
        If the study has problems, every meeting fails, or a file of yours would be replaced.

    References
    ----------
    docs/method.md; the features follow
    *A Multimodal Social Signal Processing Approach to Team Interactions*. Organizational Research
    Methods, doi:10.1177/10944281231202741.

    Examples
    --------
    In the study of `simulate_study`'s example, everyone follows a leader's movement.

    >>> results = teamsignals.analyze("pilot", jobs=1)
    >>> teams = results.table("teams").query("scope == 'meeting' and statistic == 'mean'")
    >>> synchrony = teams.query("signal == 'motion' and measure == 'lagged_correlation'")
    >>> bool((synchrony["value"] > synchrony["chance"]).all())
    True
    """
    if audience not in get_args(Audience):
        raise InputError(
            f"There is no audience {audience}; there are {listing(get_args(Audience))}."
        )
    study = load_study(inputs, each=each, features=features)
    study = replace(study, settings=with_speakers(study.settings, speakers))
    run = start_run("analyze", study, inputs, out, audience)
    if run.is_current():
        return open_results(run.folder)
    run.prepare(ALWAYS_WRITTEN)
    with kept_running(workers_of(jobs, cluster), len(study.meetings)) as workers:
        analysis = run.analyze(workers, progress)
        running = len(analysis.seconds) > 1 and not cluster
        pool = workers.pool if running or len(analysis.results) >= _MANY else None
        return write_analysis(run, analysis, (), audience, pool)


def write_analysis(
    run: Run,
    analysis: "Analysis",
    extra_files: "Iterable[tuple[str, Content]]" = (),
    audience: Audience = "researcher",
    pool: Pool | None = None,
    **extra: object,
) -> Results:
    """Write the tables and the report, any `extra_files`, and `extra` entries in run.json.

    A `pool` makes the pseudo-teams, the workbook and the meetings' pages.
    """
    # Imported here, as a run that finds its results current needs none of these.
    from teamsignals.cohesion.builtin import compare_meeting
    from teamsignals.formats.tables.writer import xlsx_bytes
    from teamsignals.measure.tables.study import pseudo_teams_table, trends
    from teamsignals.measure.tables.wide import by_meeting
    from teamsignals.measure.tables.words import with_word_chance
    from teamsignals.pipeline.outputs import (
        dictionary_table,
        resolved_study,
        result_files,
        study_tables,
        summary_sheets,
    )
    from teamsignals.report.handout import handout_files
    from teamsignals.report.layout import Recordings
    from teamsignals.report.methods import analysis_methods, methods_file
    from teamsignals.report.pages import report_files

    analysis = replace(analysis, results=with_word_chance(analysis.results, run.study.settings))
    study, results, failures = run.study, analysis.results, analysis.failures
    tables, notes = study_tables(results)
    notes = [*notes, *changed_recordings(study, run.files, run.origin)]
    meanings = dictionary_table(tables, results)
    spread = partial(map_ahead, pool)
    workbook = spread(xlsx_bytes, [summary_sheets(tables, meanings)])
    trend_table, pseudo_teams = trends(results), pseudo_teams_table(results, study.settings, spread)
    if audience == "team":
        pages = handout_files(study, results, trend_table)
    else:
        recordings = Recordings(resolved_study(study, results), run.folder, run.files.values())
        pages = report_files(
            study.name,
            results,
            failures,
            trend_table,
            study.settings,
            compare_meeting,
            pseudo_teams,
            recordings,
            spread,
        )
    across_meetings = {"trends": trend_table, "pseudo_teams": pseudo_teams, "dictionary": meanings}
    across_meetings["by_meeting"] = by_meeting(study, results)
    methods = analysis_methods(study, results, chance=True, pseudo_teams=len(pseudo_teams) > 0)
    table_files = result_files(study, analysis, tables, across_meetings, run.folder)
    summary = (("summary.xlsx", content) for content in workbook)
    contents = chain(table_files, [methods_file(methods)], pages, summary, extra_files)
    return run.finish(contents, analysis, notes, **extra)


def with_speakers(settings: Settings, speakers: int | None) -> Settings:
    """Put the option `speakers` into the settings, if it was given."""
    if speakers is None:
        return settings
    if speakers not in range(1, MAX_PEOPLE + 1):
        raise InputError(f"speakers is {speakers}; give a whole number from 1 to {MAX_PEOPLE}.")
    return settings.changed(speech={"speakers": int(speakers)})
