"""Time every feature beside the stock way. A whole run writes docs/speed.md.

Real recordings are read from TEAMSIGNALS_TEST_DATA (default ../shared/data). Whatever is simulated
or staged is drawn from a new seed each time. Needs a Unix, for a child's use of CPU and memory.
"""

import argparse
import os
import platform
import re
import secrets
import time
import traceback
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from commands import HERE, WORK

PARTS = (
    *("start", "video", "cameras", "sound", "trajectories", "features", "synchrony", "learning"),
    *("studies", "scale", "interactive"),
)
MOST_LOAD = 0.1  # of one core, that other programs may use

METHOD = """# Speed

This page is the output of `make benchmark`, which took {minutes:.0f} minutes with seed {seed} on
{machine}.
It needs a Unix, and the real recordings in `TEAMSIGNALS_TEST_DATA`.
`python benchmarks/speed.py --small sound scale` runs some parts without their large inputs.

- Every ratio is of two programs run whole, one after the other. The benchmark stops if other
  programs use over a tenth of a core.
- Times are CPU seconds of all processes, unless they are marked as wall time. Memory is the largest
  process's peak.
- The stock programs are in `benchmarks/stock/`. They stop at raw values, with no chance level,
  table or report.
- A **command** is a new process with an empty cache. **Python** is the same work in a process that
  has already imported and compiled. The stock program is timed likewise.
- Simulated and staged inputs have a new seed in each run, unless you give `--seed`.
"""


@contextmanager
def alone():
    """Stop the benchmark if other programs were busy during the block."""

    def others():
        every = psutil.cpu_times()
        ours = (psutil.Process(), *psutil.Process().children(recursive=True))
        return every.user + every.nice + every.system - sum(sum(p.cpu_times()[:4]) for p in ours)

    before, began = others(), time.monotonic()
    yield
    if (load := (others() - before) / (time.monotonic() - began)) > MOST_LOAD:
        raise SystemExit(f"Other programs used {load:.0%} of a core. Stop them, and run again.")


def machine():
    described = Path("/proc/cpuinfo")
    named = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    processor = named[1] if named else platform.processor()
    return f"{os.cpu_count()} cores of {processor}, with Python {platform.python_version()}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; there are {', '.join(PARTS)}")

    # Both sides get one thread for matrix products, and bytecode as an installed package has it.
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(WORK / "bytecode")}
    from timed.bench import Bench
    from timed.rows import HEADING

    WORK.mkdir(exist_ok=True)
    began, sections = time.monotonic(), []
    with alone():
        time.sleep(3)
    for name in given.parts or PARTS:
        part = import_module(f"timed.{name}")
        print(f"\n{name}, after {time.monotonic() - began:.0f} s", flush=True)
        lines = [f"## {part.__doc__.strip()}\n", HEADING]
        with alone(), TemporaryDirectory() as scratch:
            try:
                for row in part.rows(Bench(Path(scratch), given.seed, given.small)):
                    lines.append(row.line())
                    print(row.line(), row.verdict(), flush=True)
            except (Exception, SystemExit):  # the other parts' half hour is not lost with it
                traceback.print_exc()
                lines.append("| the rest of this part failed | | | |")
        sections.append("\n".join(lines) + "\n")
    if not (given.parts or given.small):
        minutes = (time.monotonic() - began) / 60
        method = METHOD.format(minutes=minutes, seed=given.seed, machine=machine())
        (HERE.parent / "docs" / "speed.md").write_text("\n".join([method, *sections]), "utf-8")


if __name__ == "__main__":
    main()
