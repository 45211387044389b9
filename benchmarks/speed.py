"""Time every feature beside the stock way, and print one table. docs/speed.md gives the method.

Real recordings are read from TEAMSIGNALS_TEST_DATA (default ../shared/data). Whatever is simulated
or staged is drawn from a new seed each time. Needs a Unix, for a child's use of CPU and memory.
"""

import argparse
import os
import secrets
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import WORK

PARTS = (
    *("start", "video", "cameras", "sound", "trajectories", "features", "synchrony", "learning"),
    *("network", "studies", "scale", "endurance"),
)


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
    print(f"Seed {given.seed}. Times are CPU time unless marked.\n\n{HEADING}", flush=True)
    for part in given.parts or PARTS:
        with TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch), given.seed, given.small)
            for row in import_module(f"timed.{part}").rows(bench):
                print(row.line(part), flush=True)


if __name__ == "__main__":
    main()
