"""Diarisation error from one microphone, on real recordings and on long staged ones.

    python benchmarks/voices.py DATA [--minutes 3 30]

DATA is the folder of real recordings. The long meetings are staged from four of its voices.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import staged_room as room
from sound_files import listen, whole_sound, write_sound
from staged_meetings import frame_f1, headset_turns

from teamsignals.core.intervals import duration
from teamsignals.core.study import Source


def diarise(folder, path, speakers=None):
    select = {"speakers": str(speakers)} if speakers else {}
    return room.speech_of(listen(folder, Source("audio", path, select=select)))


def show(name, pairs, collar=0.0):
    each = [room.errors(found, true, collar) for found, true in pairs]
    total = room.pooled(each)
    print(
        f"{name}: error {total.error / total.speech:.1%} pooled, "
        f"{np.mean([e.error / e.speech for e in each]):.1%} by recording; "
        f"{total.wrong / total.attributed:.1%} of attributed speech wrong; "
        f"{total.unattributed / total.speech:.1%} unattributed"
    )


def report(name, folder, recordings):
    pairs = [(diarise(folder, path), true) for path, true in recordings.items()]
    counts = " ".join(f"{len(found) - 1}/{len(true)}" for found, true in pairs)
    print(f"\n{name}; voices found of those who speak: {counts}")
    show("  as found", pairs)
    show("  with a collar of 0.25 s", pairs, 0.25)
    show("  number given", [(diarise(folder, p, len(t)), t) for p, t in recordings.items()])
    show("  the speech found as one speaker", [(room.as_one(f), true) for f, true in pairs])
    show("  the true speech as one speaker", [(room.as_one(true), true) for _, true in pairs])
    return pairs


def accuracy(data, folder):
    clips = room.real_clips(data)
    pairs = report("AMI, one microphone", folder, clips)
    anyone = ([room.as_one(speech)["one"] for speech in pair] for pair in pairs)
    print(f"  speech against silence: frame F1 {frame_f1(anyone):.3f}")
    show("  the five first tuned on", pairs[:5])
    show("  the other five", pairs[5:])
    mixed = {}
    for clip in sorted(data.glob("headsets/*.wav")):
        path = write_sound(folder / clip.name, whole_sound(clip).mean(axis=0))
        mixed[path] = headset_turns(clip)
    report("AMI, two headsets mixed down", folder, mixed)
    (pair,) = report("GAP, a pair", folder, dict([room.real_pair(data)]))
    for name, speech in zip(("found", "true"), pair, strict=True):
        seconds = {person: round(duration(spans)) for person, spans in speech.items()}
        print(f"  seconds {name}: {seconds}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=int, nargs="*", default=[3, 30])
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        accuracy(options.data, folder)
        for minutes in options.minutes:
            wave, turns = room.staged_room(room.real_voices(options.data), 60 * minutes)
            path = write_sound(folder / f"{minutes}.wav", wave)
            report(f"Staged, {minutes} minutes", folder, {path: turns})


if __name__ == "__main__":
    main()
