"""`analyze`: from recordings to tables and a report."""

from itertools import chain
from typing import TYPE_CHECKING

from teamsignals.api.inputs import study_of
from teamsignals.api.results import PathName, Results, open_results
from teamsignals.api.run import Run, start
from teamsignals.core.settings import FeatureSet

if TYPE_CHECKING:
    from teamsignals.pipeline.executor import Analysis, Progress

# Checked before the work begins. The names of the others are known only afterwards.
ALWAYS_WRITTEN = (
    *("report.html", "summary.xlsx", "teamsignals.toml", "recordings.csv", "meetings.csv"),
    *("turns.csv", "people.csv", "pairs.csv", "teams.csv", "segments.csv", "features.csv"),
)


def analyze(
    *inputs: PathName,
    out: PathName | None = None,
    each: bool = False,
    features: FeatureSet | None = None,
    jobs: int | None = None,
    progress: "Progress" = lambda share: None,
) -> Results:
    """Measure a study folder, or the recordings of one meeting, and write tables and a report.

    With `each`, every file is a meeting of one team. `jobs` is the number of cores to use, all by
    default, and `progress` is told the share of the work that is done. A meeting that fails is
    listed in the results' `failures`; `InputError` is raised if all do.
    """
    run = start("analyze", study_of(inputs, each, features), inputs, out)
    if run.is_current():
        return open_results(run.folder)
    run.prepare(ALWAYS_WRITTEN)
    return write_analysis(run, run.analyze(jobs, progress))


def write_analysis(run: Run, analysis: "Analysis") -> Results:
    """Write the tables and the report of analyzed meetings."""
    # Imported here, as a run that finds its results current needs none of these.
    from teamsignals.cohesion.builtin import compare_meeting
    from teamsignals.pipeline.outputs import result_files, study_tables
    from teamsignals.pipeline.pseudo_teams import pseudo_teams_table
    from teamsignals.pipeline.trends import trends
    from teamsignals.report.pages import report_files

    study, results, failures = run.study, analysis.results, analysis.failures
    tables, notes = study_tables(results)
    changes, pseudo = trends(results), pseudo_teams_table(results, study.settings)
    comparisons = {result.meeting.name: compare_meeting(result) for result in results}
    across = {"trends": changes, "pseudo_teams": pseudo}
    contents = chain(
        result_files(study, analysis, tables, across, run.folder),
        report_files(study.name, results, failures, changes, study.settings, comparisons, pseudo),
    )
    return run.finish(contents, analysis, notes)
