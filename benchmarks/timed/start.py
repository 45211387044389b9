"""Starting

What a user waits for before any real work.
"""

from commands import DATA, TEAMSIGNALS, run
from timed.rows import Row, answers, spent

CLIP = DATA / "video" / "four-people.mp4"


def rows(bench):
    yield answers("`--help`", min(run(TEAMSIGNALS, "--help") for _ in range(5)), 0.3)
    bench.command("analyze", CLIP)  # fetches the weights, and leaves bytecode and kernels
    first = bench.command("demo", NUMBA_CACHE_DIR=str(bench.folder()))
    yield answers("the first `demo` after an install, which compiles kernels", first, 20)
    yield Row("a later `demo`", spent(bench.command("demo")))
