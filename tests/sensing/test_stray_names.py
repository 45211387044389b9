from pathlib import Path

import pytest

from teamsignals.core.study import Box, Meeting, Source
from teamsignals.sensing.names import stray_names


@pytest.mark.parametrize(
    ("seats", "microphones", "found", "warned"),
    [
        (["Ann", "Cy"], ["Ann"], False, []),
        (["Ann", "Cy"], ["Ann", "Di"], True, []),
        (["Ann", "Maria"], ["Ann", "Marie"], True, ["Maria", "Marie"]),
        (["Ann", "Cy"], ["Ann", "Di"], False, ["Cy", "Di"]),
    ],
)
def test_a_seat_with_no_voice_is_a_typo_only_if_a_voice_could_be_its(
    seats, microphones, found, warned
):
    def row(kind, name, **cells):
        return Source(kind, Path("room.mp4"), name, known_as=(name,) * found, **cells)

    rows = [row("video", name, box=Box(0, 0, 9, 9)) for name in seats]
    rows += [row("audio", name, select={"voice": "1"}) for name in microphones]
    assert [text.split()[1] for text in stray_names(Meeting("m", "m", tuple(rows)), [])] == warned
