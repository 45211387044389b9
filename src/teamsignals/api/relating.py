"""`relate`: how the measures go with an outcome, a rating or a condition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from teamsignals.api.results import PathName, Results, open_results
from teamsignals.api.run import load_study, start_run
from teamsignals.core.errors import InputError, listing
from teamsignals.pipeline.workers import workers_of

if TYPE_CHECKING:
    from teamsignals.pipeline.executor import Progress

_ALWAYS_WRITTEN = ("report.html", "methods.txt", "effects.csv", "by_meeting.csv")


def relate(
    study: PathName,
    to: str | Sequence[str],
    *,
    control: str | Sequence[str] = (),
    measure: str | Sequence[str] = (),
    out: PathName | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: "Progress | None" = None,
) -> Results:
    """Find how each measure goes with an outcome or a rating, or differs between conditions.

    Effects are in SDs, raw and adjusted, with intervals that allow for repeated teams and people.

    Parameters
    ----------
    study : path
        A study folder. It is analyzed first, unless the cache has it.
    to : str or sequence of str
        A column of meetings.csv or an item of ratings.csv: a number, a yes or no, or a condition.
    control : str or sequence of str
        Columns, items or measures to adjust for, besides time, length, team size and movement.
    measure : str or sequence of str
        Measures to test besides the default ones, named as in features.csv.
    out, jobs, cluster, progress
        As in `analyze`.

    Returns
    -------
    Results
        With a report, a methods text and the tables "effects" and "by_meeting".

    Raises
    ------
    InputError
        If a name is unknown, or `to` does not vary. Too few teams raise nothing: those effects
        have a `note` and no interval.

    References
    ----------
    docs/relate.md

    Examples
    --------
    >>> design = teamsignals.Design(teams=8, meetings=1, people=3, minutes=2, kinds=("turns",))
    >>> study = teamsignals.simulate_study("rated", design)
    >>> effects = teamsignals.relate(study, to="task_score", jobs=1).table("effects")
    >>> effects.loc[0, ["to", "measure", "level", "adjusted"]].tolist()
    ['task_score', 'turns.change_gap.team', 'between', 'no']
    """
    outcomes, controls, measures = (
        [names] if isinstance(names, str) else list(names) for names in (to, control, measure)
    )
    loaded = load_study([study])
    if loaded.settings.output.features == "paper":  # which has no turn-taking
        wider = {"features": "extended", "trajectories": True}
        loaded = replace(loaded, settings=loaded.settings.changed(output=wider))
    run = start_run("relate", loaded, [study], out, outcomes, controls, measures)
    if run.is_current():
        return open_results(run.folder)

    # Imported here, as a run that finds its results current needs none of these.
    from teamsignals.association.effects import find_effects
    from teamsignals.association.variables import Described, Variables
    from teamsignals.formats.tables.writer import csv_bytes
    from teamsignals.measure.tables.wide import by_meeting
    from teamsignals.pipeline.outputs import cached_signal
    from teamsignals.report.association import association_files

    described = Described.of(loaded)
    outcomes = list(dict.fromkeys(map(described.outcome, outcomes)))
    controls = list(map(described.control, controls))
    if not outcomes:
        raise InputError("Name a column of meetings.csv, or an item of ratings.csv, in --to.")
    if both := set(outcomes) & set(controls):
        raise InputError(f"{listing(sorted(both))} cannot be both --to and --control.")
    run.prepare(_ALWAYS_WRITTEN)
    analysis = run.analyze(workers_of(jobs, cluster), progress)
    variables = Variables(described, analysis.results, partial(cached_signal, analysis))
    findings = find_effects(variables, outcomes, measures, controls)
    contents = association_files(findings, analysis.results, analysis.failures)
    contents["effects.csv"] = csv_bytes(findings.table())
    contents["by_meeting.csv"] = csv_bytes(by_meeting(loaded, analysis.results))
    return run.finish(contents.items(), analysis, findings.notes, to=outcomes, control=controls)
