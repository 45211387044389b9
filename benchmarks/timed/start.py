"""What a user waits for before any real work: help, a short clip, and the first run of all."""

from commands import DATA, TEAMSIGNALS, run
from timed.rows import Row, answers, spent

CLIP = DATA / "video" / "four-people.mp4"


def rows(bench):
    yield answers("`--help`", min(run(TEAMSIGNALS, "--help") for _ in range(5)), 0.3)
    bench.command("analyze", CLIP)  # fetches the weights, and leaves bytecode and kernels
    yield answers("a 10 s clip, four-people.mp4", bench.command("analyze", CLIP), 5)
    first = bench.command("analyze", CLIP, NUMBA_CACHE_DIR=str(bench.folder()))
    yield Row("the same as the first run after an install, which compiles", spent(first))
