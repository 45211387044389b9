"""Where things are, and what a whole command costs. Needs a Unix, for a child's resource use."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent.resolve()
WORK = HERE / ".work"  # what is made once and kept: long clips, and the stock tools' environment
DATA = Path(os.environ.get("TEAMSIGNALS_TEST_DATA", HERE.parents[1] / "shared" / "data"))
TEAMSIGNALS = Path(sys.executable).with_name("teamsignals")

sys.path.append(str(HERE.parent / "tests"))  # benchmarks stage their inputs as the tests do


class Cost(NamedTuple):
    """Seconds of CPU in all processes, seconds of waiting, and the largest process's peak."""

    cpu: float
    wall: float
    megabytes: float


def run(*command, **environment):
    return run_and_read(*command, **environment)[0]


def run_and_read(*command, **environment):
    """A command's cost, and the lines that it printed."""
    # A child's peak starts at its parent's, so this file runs as a small parent in between.
    words = [sys.executable, "-S", __file__, *map(str, command)]
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"failed: {' '.join(words[3:])}\n{done.stderr}")
    *lines, cost = done.stdout.splitlines()
    return Cost(*map(float, cost.split())), lines


if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, megabytes)
    sys.exit(status != 0)
