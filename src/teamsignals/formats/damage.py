"""What a report says of a recording that ends early or whose timestamps jump."""

from collections import deque
from pathlib import Path
from typing import Literal

from av.container import InputContainer

from teamsignals.core.errors import Note, listing
from teamsignals.core.text import clock_time
from teamsignals.formats.endings import ends_abruptly, outruns_header
from teamsignals.formats.media import open_media, probe
from teamsignals.formats.packets import decoded, demuxed, seconds

_SHORTFALL = 1.0  # s that an undamaged file may lack of its stated length


def damage_notes(path: Path, end: float, part: Literal["picture", "sound"]) -> list[Note]:
    """The notes on a file of which `part` could be read up to `end` seconds."""
    media, name, texts = probe(path), path.name, []
    short = media.duration - end > _SHORTFALL
    if short and part == "picture":
        texts.append(
            f"The picture ends at {clock_time(end)}, though the file is said to last "
            f"{clock_time(media.duration)}. It was analyzed as far as it goes."
        )
    elif (short and not media.has_picture) or _is_cut_off(path):  # a picture may outlast its sound
        texts.append(f"{name} was cut off at {clock_time(end)}, and is analyzed up to there.")
    if jumps := media.timeline.jumps:
        texts.append(
            f"The timestamps of {name} jump at {listing(map(clock_time, jumps))}, as where clips "
            "were joined. It is analyzed as if no time passed there; if some did, cut it there "
            "and give each part its offset."
        )
    return [Note(name, text, urgent=True) for text in texts]


def _is_cut_off(path: Path) -> bool:
    with open_media(path) as container:
        name = container.format.name
        if name in ("aac", "ac3") or (name == "mp3" and not container.start_time):
            return _last_frame_is_broken(container)
    return outruns_header(path) or ends_abruptly(path, name)


def _last_frame_is_broken(container: InputContainer) -> bool:
    """A bare stream states no length, so only its last frame can show a cut."""
    stream = container.streams.audio[0]
    last, codec = deque(demuxed(container, stream), maxlen=1), stream.codec_context
    codec.bit_rate = 0  # the decoder then gives that of the frame
    if not any(decoded(stream, last)):
        return True
    whole = (codec.bit_rate or 0) * seconds(last[0].duration, stream) / 8
    return container.format.name == "mp3" and last[0].size < whole - 1
