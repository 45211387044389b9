"""Analyze each input in turn, and print its CPU seconds: in_turn.py OUT INPUT..."""

import sys
import time
from pathlib import Path

import teamsignals

for number, source in enumerate(sys.argv[2:]):
    start = time.process_time()
    results = teamsignals.analyze(source, out=Path(sys.argv[1], str(number)), jobs=1)
    if results.failures:
        sys.exit(str(results.failures))
    print(time.process_time() - start)
