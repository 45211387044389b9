"""A study of one hour in an Axivity file that was worn for a week."""

import numpy as np
from commands import DATA

SECTORS_A_DAY = 72_000  # of 120 samples at 100 Hz


def worn_week(folder):
    """The file repeats a real one's sectors under new timestamps, from 1 March 2024."""
    content = (DATA / "exports" / "axivity-ax3.cwa").read_bytes()
    words = np.resize(np.frombuffer(content[1024:], "<u2"), (SECTORS_A_DAY, 256))
    second, tenth = np.divmod(np.arange(SECTORS_A_DAY) * 12, 10)
    clock = (second // 3600) << 12 | (second // 60 % 60) << 6 | second % 60
    with (folder / "week.cwa").open("wb") as file:
        file.write(content[:1024])
        for day in range(1, 8):
            stamp = 24 << 26 | 3 << 22 | day << 17 | clock
            words[:, 2], words[:, 7], words[:, 8] = 0, stamp & 0xFFFF, stamp >> 16
            words[:, 13] = -10 * tenth % 2**16
            words[:, 255] = -words[:, :255].sum(axis=1, dtype=np.int64) % 2**16
            file.write(words.tobytes())
    (folder / "recordings.csv").write_text("meeting,kind,path,person\nm,acceleration,week.cwa,a\n")
    (folder / "meetings.csv").write_text("meeting,started_at,end\nm,2024-03-05 14:00,3600\n")
    return folder
