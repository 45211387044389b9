"""Accuracy of turns on real clips, and CPU time and memory on eight headsets beside the stock way.

    python benchmarks/sound.py DATA [--minutes 10] [--no-stock]

DATA is the folder of real recordings. The eight headsets are staged from its talkers.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sound_files import listen, write_sound

from teamsignals.core.study import Source
from teamsignals.formats.sound import RATE, read_sound
from teamsignals.weights.speech import speech_probability


def accuracy(data, folder):
    from staged_meetings import HEADSET_CONDITIONS, headset_f1, lone_headset_f1

    for name, change in HEADSET_CONDITIONS.items():
        pooled, quieter = headset_f1(data, folder, change)
        print(f"headsets, {name}: frame F1 {pooled:.3f} pooled, {quieter:.3f} less talkative")
    score, count = lone_headset_f1(data, folder)
    print(f"one headset alone: frame F1 {score:.3f} on the {count} channels that give turns")


def stage(data, path, minutes):
    from staged_meetings import conversation, worn

    minute = worn(conversation(data, 8, 60)[0]).astype(np.float32)
    write_sound(path, np.tile(minute, minutes))


def ours(path):
    listen(path.parent, Source("audio", path))


def stock(path):
    """Praat and the speech model over every whole channel."""
    from parselmouth import Sound

    for block in read_sound(path, seconds=60):
        for wave in block.waves:
            sound = Sound(wave.astype(float), RATE)
            sound.to_pitch(0.01)
            sound.to_intensity(75, 0.01)
            sound.to_mfcc(12, time_step=0.01).to_array()
            for window in wave.reshape(-1, 10 * RATE):
                speech_probability(window, np.zeros(1))


def measured(function, *arguments):
    """The CPU seconds and peak megabytes of this process, once it has made the call."""
    import resource

    function(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--no-stock", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "eight.wav"
        apart(accuracy, options.data, path.parent)
        apart(stage, options.data, path, options.minutes)
        seconds, megabytes = apart(ours, path)
        print(f"8 headsets, {options.minutes} min: {seconds:.1f} CPU s, {megabytes:.0f} MB")
        if not options.no_stock:
            theirs, _ = apart(stock, path)
            print(f"stock: {theirs:.1f} CPU s, {theirs / seconds:.1f} times as much")


if __name__ == "__main__":
    main()
