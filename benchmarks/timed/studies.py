"""Every command

No stock tool does these jobs. "Again" is the command on unchanged inputs, in wall time. In `train`,
the network has a tenth of its usual epochs.
"""

import shutil

from commands import DATA, TEAMSIGNALS, run
from timed.bench import cpu, empty_cache
from timed.rows import Row, duration, spent
from timed.worn_week import worn_week
from words import with_words

import teamsignals

REAL = {"desert": "desert: 48 pairs", "ami": "AMI: 139 meetings, 72 h"}
# A tenth of the default training, whose epochs the part `learning` times.
BRIEF_TRAINING = "[performance.network]\nepochs = 4\n"


def both(bench, case, words, function, source, model=None):
    """The command with nothing cached and then again, and the function with nothing cached."""
    out, options = bench.folder(), {"model": model} if model else {}
    command = (
        TEAMSIGNALS,
        *words.split(),
        source,
        *(("--model", model) if model else ()),
        "--out",
        out,
    )
    with empty_cache():
        cold, again = run(*command), run(*command)
    python = duration(bench.call(function, source, **options))
    yield Row(f"`{words}`, {case}", f"{spent(cold)}; Python {python}; again {duration(again.wall)}")
    return out


def analyzed(bench, case, study):
    return both(bench, case, "analyze", teamsignals.analyze, study)


def learning(bench, case, study, meeting):
    for noun in "cohesion", "performance":
        steps = {
            verb: getattr(teamsignals, f"{verb}_{noun}", None)
            for verb in ("train", "predict", "explain")
        }
        model = yield from both(bench, case, f"{noun} train", steps.pop("train"), study)
        for verb, function in steps.items():
            if function:
                yield from both(bench, "one meeting", f"{noun} {verb}", function, meeting, model)


def upkeep(bench, study):
    tables = shutil.ignore_patterns("truth", "recordings.csv", "me*s.csv", "*.toml")
    copies = [shutil.copytree(study, bench.folder() / "copy", ignore=tables) for _ in range(2)]
    with empty_cache():
        for words, call in (
            (("check", study), lambda: teamsignals.check(study)),
            (("init", copies[0]), lambda: teamsignals.init(copies[1])),
            (("simulate", bench.folder()), lambda: teamsignals.simulate_study(bench.folder())),
            (("weights",), teamsignals.fetch_weights),
        ):
            cost = spent(run(TEAMSIGNALS, *words))
            yield Row(f"`{words[0]}`", f"{cost}; Python {duration(cpu(call))}")
        teamsignals.analyze(study, out=bench.folder())
        cost = run(TEAMSIGNALS, "forget", study, "--all", "--yes")
        yield Row("`forget`, the whole study", spent(cost))


def relating(bench):
    study, case = DATA / "connection", "322 real conversations"
    with empty_cache():
        cost = run(TEAMSIGNALS, "analyze", study, "--out", bench.folder())
        yield Row(f"`analyze`, {case}", spent(cost))
        cost = run(TEAMSIGNALS, "relate", study, "--to", "connection", "--out", bench.folder())
        python = duration(cpu(teamsignals.relate, study, "connection", out=bench.folder()))
    yield Row("`relate` of those, once analyzed", f"{spent(cost)}; Python {python}")


def evaluating(bench):
    skeletons = bench.simulated(teams=62, people=(3, 5), minutes=4, kinds=("pose",))
    for case, study, most in (
        ("GAP's turns", DATA / "gap", 60),
        ("62 simulated teams' skeletons of 4 min", skeletons, 300),
    ):
        cost = bench.command("performance", "evaluate", study)
        case = f"`performance evaluate`, {case}"
        yield Row(case, spent(cost), target=f"≤ {most} s", met=cost.cpu <= most)


def rows(bench):
    kinds = "motion", "acceleration", "turns", "nods", "codes"
    meeting = bench.simulated(people=4, minutes=10, kinds=kinds)
    bench.call(teamsignals.analyze, meeting)
    study = bench.simulated(teams=12, people=(3, 5), minutes=10, kinds=kinds)
    with (study / "teamsignals.toml").open("a") as settings:
        settings.write(BRIEF_TRAINING)
    case = "12 simulated meetings of 10 min"
    yield from analyzed(bench, case, study)
    cost = bench.command("analyze", study, "--audience", "team")
    yield Row("the same, `--audience team`", spent(cost))
    yield from learning(bench, case, study, meeting)
    yield from upkeep(bench, study)
    kinds = "audio", "motion", "acceleration"
    unaligned = bench.simulated(people=4, minutes=10, kinds=kinds, offsets="auto")
    yield from analyzed(bench, "10 min of microphones and badges, `offset = auto`", unaligned)
    yield from analyzed(bench, "an hour out of an Axivity's week", worn_week(bench.folder()))
    if not bench.small:
        for name, case in REAL.items():
            yield from analyzed(bench, case, DATA / name)
        evaluate = teamsignals.evaluate_cohesion
        yield from both(bench, "AMI", "cohesion evaluate", evaluate, DATA / "ami")
        cost = bench.command("performance", "evaluate", with_words(DATA, bench.folder(), "maptask"))
        yield Row("`performance evaluate` with words and no network, 115 dialogues", spent(cost))
        yield from evaluating(bench)
        yield from relating(bench)
