"""Accuracy of turns from headsets, on real clips.

    python benchmarks/sound.py DATA

DATA is the folder of real recordings.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from staged_meetings import HEADSET_CONDITIONS, headset_f1, lone_headset_f1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with TemporaryDirectory() as scratch:
        for name, change in HEADSET_CONDITIONS.items():
            pooled, quieter = headset_f1(data, Path(scratch), change)
            print(f"headsets, {name}: frame F1 {pooled:.3f} pooled, {quieter:.3f} less talkative")
        score, count = lone_headset_f1(data, Path(scratch))
        print(f"one headset alone: frame F1 {score:.3f} on the {count} channels that give turns")


if __name__ == "__main__":
    main()
