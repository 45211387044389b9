"""What every part is given: a seed, room for files, and the ways of timing."""

import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from commands import TEAMSIGNALS, run, run_and_read
from timed.rows import PEER, faster

import teamsignals


def cpu(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


def best(call, *arguments, **options):
    """The least of up to five runs, which take about a second in all."""
    first = cpu(call, *arguments, **options)
    return min([first, *(cpu(call, *arguments, **options) for _ in range(min(int(1 / first), 4)))])


@contextmanager
def empty_cache():
    with TemporaryDirectory() as cache:
        os.environ["TEAMSIGNALS_CACHE"] = cache
        yield


@dataclass(frozen=True)
class Bench:
    scratch: Path
    seed: int
    small: bool

    def sizes(self, small, large):
        return [small] if self.small else [small, large]

    def rng(self):
        return np.random.default_rng(self.seed)

    def folder(self):
        return Path(mkdtemp(dir=self.scratch))

    def simulated(self, *, minutes, **design):
        """A study, by default of one meeting. It may be longer than `Design` lets a user ask."""
        design = teamsignals.Design(**{"teams": 1, "meetings": 1, "seed": self.seed} | design)
        longer = design.model_copy(update={"minutes": minutes})
        return teamsignals.simulate_study(self.folder(), longer)

    def command(self, *words, out=None, **environment):
        """The cost of a whole command on all cores, with nothing cached."""
        with empty_cache():
            return run(TEAMSIGNALS, *words, "--out", out or self.folder(), **environment)

    def call(self, function, *inputs, **options):
        """The seconds of a public function in this process, with nothing cached."""
        with empty_cache():
            return cpu(function, *inputs, out=self.folder(), jobs=1, **options)

    def beside(self, case, source, stock, target=PEER, out=None, python=True):
        """`analyze` through both interfaces beside a stock program, which prints its own seconds.

        The command is set against the whole program, and the function against its work alone.
        `stock` gives the program's words, once the command has run.
        """
        ours = self.command("analyze", source, out=out)
        whole, lines = run_and_read(*stock())
        yield faster(f"{case}: command", ours, whole.cpu, target)
        if python:
            own = self.call(teamsignals.analyze, source)
            yield faster("the same: Python", own, float(lines[-1]), target)
        return ours
