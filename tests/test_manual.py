"""The README and docs/: every command and example runs, and every link leads somewhere."""

import inspect
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest
from manual_files import write_recordings, write_study
from markdown_it import MarkdownIt
from typer.main import get_command

import teamsignals
from teamsignals.api import simulation
from teamsignals.api.analysis import ALWAYS_WRITTEN
from teamsignals.cli import main
from teamsignals.cli.commands import app
from teamsignals.core.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PROGRAMS = ("teamsignals", "python", "pytest", "pip", "make", "dask")
SMALL_DEMO = teamsignals.Design(
    teams=5, meetings=1, people=3, minutes=2, segment=15, kinds=("turns", "codes")
)

# What is checked and not run. All else must succeed.
NOT_RUN = {
    r"^(pip|make|pytest) ": "it installs, or runs these tests",
    r"^python ": "a benchmark takes minutes, and the other scripts rewrite the repository",
    r"^teamsignals live (camera|\w+://)": "it needs a camera or a stream",
    r"^teamsignals app": "it runs until it is quit; test_browser.py starts it",
    r"^(dask|export) |--cluster": "it needs a cluster; test_cluster.py starts one",
    r"^library\(": "CI has no R",
}


class Example(NamedTuple):
    language: str
    code: str


@cache
def tokens_of(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def shown(page):
    """Each line of a shell block, each other block, and each command within a sentence."""
    for token in tokens_of(page):
        if token.type == "code_inline" and token.content.partition(" ")[0] in PROGRAMS:
            program, *words = shlex.split(token.content)
            if words and (program != "teamsignals" or is_whole(get_command(app), words)):
                yield Example("sh", token.content)
        elif token.type == "fence":
            language = token.info.partition(" ")[0]
            assert language in ("sh", "python", "r", "toml", "csv", "text"), (page, token.content)
            if language == "sh":
                lines = (shlex.split(line, comments=True) for line in token.content.splitlines())
                yield from (Example("sh", shlex.join(words)) for words in lines if words)
            elif language in ("python", "r"):
                yield Example(language, token.content)


def is_whole(program, words):
    """Whether a command has its arguments, as a sentence may only name it. A wrong option fails."""
    while hasattr(program, "commands") and words and words[0] in program.commands:
        program, words = program.commands[words[0]], words[1:]
    given, left, _ = program.make_parser(program.context_class(program)).parse_args(list(words))
    assert not left, words
    if hasattr(program, "commands"):
        return bool(words)
    return all(isinstance(given.get(p.name), str | tuple) for p in program.params if p.required)


def is_run(example):
    return not any(re.search(pattern, example.code) for pattern in NOT_RUN)


def check_command(program, *words):
    """That the files, targets and options of a command exist."""
    if program == "teamsignals":
        assert is_whole(get_command(app), words)
    elif program == "dask":
        from distributed.cli import dask_scheduler, dask_worker

        assert is_whole(
            {"scheduler": dask_scheduler, "worker": dask_worker}[words[0]].main, words[1:]
        )
    elif program == "make":
        assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text("utf-8")
    elif program == "pip":
        extras = re.findall(r"\w+", "".join(re.findall(r"\[.*\]", words[-1])))
        assert set(extras) <= set(PROJECT["optional-dependencies"])
    elif program == "export":
        source = (ROOT / "src/teamsignals/core/files.py").read_text("utf-8")
        assert all(word.partition("=")[0] in source for word in words)
    elif words[0] == "-m":
        assert (ROOT / "src" / f"{words[1].replace('.', '/')}.py").is_file()
    else:
        script = (ROOT / words[0]).read_text("utf-8")
        assert [w for w in words[1:] if re.fullmatch(r"[a-z_-]+", w) and w not in script] == []


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_recordings(folder, data)
    write_study(folder / "my-study")
    return folder


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("`teamsignals |```(sh|python)", p.read_text("utf-8"))],
    ids=lambda page: page.stem,
)
def test_a_pages_commands_run_one_after_another(page, files, tmp_path, monkeypatch, request):
    examples = list(dict.fromkeys(filter(is_run, shown(page))))
    if "weights --full" in str(examples):  # so that there is nothing to download
        request.getfixturevalue("full_models")
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    Path("models").symlink_to(teamsignals.fetch_weights())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # workers take longer to start than the work
    monkeypatch.setattr(simulation, "DEMO", SMALL_DEMO)
    if "my-study" in str(examples) and Example("sh", "teamsignals init my-study") not in examples:
        teamsignals.init("my-study")
    if "teamsignals forget" in str(examples):  # it would erase what the other pages share
        monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "cache"))
    for language, code in examples:
        if language == "python":
            Path("example.py").write_text(code, "utf-8")
            runpy.run_path("example.py")
            continue
        monkeypatch.setattr(sys, "argv", shlex.split(code))
        assert sys.argv[0] == "teamsignals", f"Say in NOT_RUN why this cannot run: {code}"
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, code


def test_what_cannot_run_here_names_things_that_exist():
    examples = {example for page in PAGES for example in shown(page) if not is_run(example)}
    assert [
        why for p, why in NOT_RUN.items() if not any(re.search(p, c) for _, c in examples)
    ] == []
    for language, code in examples:
        print(code)
        if language == "sh":
            check_command(*shlex.split(code))
        else:
            assert language == "r"
            assert set(re.findall(r'read.csv\("(.*)"\)', code)) <= set(ALWAYS_WRITTEN)


def test_the_settings_shown_are_valid():
    blocks = [t.content for page in PAGES for t in tokens_of(page) if t.info.startswith("toml")]
    assert blocks
    for block in blocks:
        Settings.model_validate({k: v for k, v in tomllib.loads(block).items() if k != "format"})


def links_of(page):
    """Each link within the repository, as a file and an anchor."""
    for token in tokens_of(page):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    titles = (b.content for a, b in pairwise(tokens_of(page)) if a.type == "heading_open")
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchors_of(file).count(anchor) != 1)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {file for file, _ in links_of(ROOT / "README.md")} == {ROOT / "README.md"}


def test_the_python_guide_names_every_function():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    public = {
        name for name in teamsignals.__all__ if inspect.isfunction(getattr(teamsignals, name))
    }
    assert public - set(re.findall(r"`(\w+)[`(]", page)) == set()


def test_the_guide_to_extending_names_files_and_code_that_exist():
    package = ROOT / "src" / "teamsignals"
    source = "".join(file.read_text("utf-8") for file in package.rglob("*.py"))
    quoted = [t.content for t in tokens_of(ROOT / "docs/extending.md") if t.type == "code_inline"]
    paths = [text for text in quoted if re.fullmatch(r"\w+/[\w/.]*", text)]
    names = [text for text in quoted if re.fullmatch(r"\w+", text)]
    assert paths
    assert [
        path for path in paths if not ((package / path).exists() or (ROOT / path).exists())
    ] == []
    assert [name for name in names if not re.search(rf"\b{name}\b", source)] == []


def test_every_dependency_has_its_licence_stated():
    extras = PROJECT["optional-dependencies"]
    page = (ROOT / "docs/privacy.md").read_text("utf-8")
    needs = [*PROJECT["dependencies"], *extras["cluster"], *extras["deep"]]
    assert [need for need in needs if f"`{re.split('[<>=;]', need)[0]}`" not in page] == []
