"""Writing videos for tests and benchmarks."""

from contextlib import ExitStack
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from teamsignals.core.study import Box


def read_pictures(path, every=1, size=(None, None)):
    """A clip's frames as RGB arrays."""
    with av.open(str(path)) as container:
        frames = islice(container.decode(video=0), None, None, every)
        return [frame.reformat(*size, "rgb24").to_ndarray() for frame in frames]


def to_and_fro(step, last):
    """The place in a clip that is played back and forth between `last` and 0."""
    return abs(step % (2 * last) - last)


def write_video(
    path,
    pictures,
    rate=15,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    times=None,
    prepare=None,
    **options,
):
    """Encode RGB or grey `pictures`, at `times` if given. `prepare` may alter the stream first."""
    if codec == "libx264":
        options = {"preset": "veryfast", "crf": 20} | options
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, {k: str(v) for k, v in options.items()})
        stream.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        stream.codec_context.time_base = Fraction(1, rate if times is None else 1000)
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
                if prepare:
                    prepare(stream)
            rgb = picture if picture.ndim == 3 else np.dstack([picture] * 3)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            frame.pts = index if times is None else round(times[index] * 1000)
            frame.time_base = stream.codec_context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def repeat_video(source, path, times):
    """`source` over and over, without encoding it again."""
    with av.open(str(path), "w") as container:
        stream = None
        for turn in range(times):
            with av.open(str(source)) as clip:
                picture = clip.streams.video[0]
                stream = stream or container.add_stream_from_template(picture)
                for packet in clip.demux(picture):
                    if packet.size:
                        packet.pts += turn * picture.duration
                        packet.dts += turn * picture.duration
                        packet.stream = stream
                        container.mux(packet)
    return path


TILE = 120, 160  # rows and columns of one person in `strangers`


def strangers(rate, seconds, seed=0, people=6):
    """Grey pictures of textured figures who move in independent bursts, and their boxes."""
    random = np.random.default_rng(seed)
    rows, columns = TILE

    def texture(*shape):
        coarse = random.uniform(30, 200, (shape[0] // 6, shape[1] // 6)).astype(np.float32)
        return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_NEAREST)

    def wander(smoothness, *shape):
        white = random.normal(size=(round(rate * seconds), *shape))
        smooth = gaussian_filter1d(white, smoothness * rate, axis=0)
        return smooth / smooth.std()

    room = texture(rows * 2 + 60, columns * people // 2)
    figures = [texture(72, 72) for _ in range(people)]
    places = 4 * wander(0.25, people, 2) * wander(0.6, people, 1).clip(0, 1.5)
    corners = [(i // 2 * columns, 60 + i % 2 * rows) for i in range(people)]

    def pictures():
        for now in places:
            picture = room.copy()
            for (x, y), figure, (right, down) in zip(corners, figures, now, strict=True):
                move = np.array([[1, 0, 44 + right], [0, 1, 24 + down]])
                tile = picture[y : y + rows, x : x + columns]
                cv2.warpAffine(
                    figure, move, (columns, rows), tile, borderMode=cv2.BORDER_TRANSPARENT
                )
            yield picture

    return pictures(), [Box(x, y, columns, rows) for x, y in corners]


def noisy(pictures, sd=3):
    """`pictures` as bytes, with a sensor's noise."""
    random, grain = np.random.default_rng(1), None
    for picture in pictures:
        if grain is None:
            grain = random.normal(0, sd, 2 * picture.size).astype(np.float32)
        at = random.integers(picture.size)
        yield (
            (picture + grain[at : at + picture.size].reshape(picture.shape))
            .clip(0, 255)
            .astype(np.uint8)
        )


def padded(pictures):
    """25 pictures a second in a stream of 30."""
    for index, picture in enumerate(pictures):
        yield from [picture] * (2 if index % 5 == 2 else 1)


def doubled(pictures):
    return (picture for picture in pictures for _ in range(2))


def stuttering(pictures):
    """Now and then the picture sticks for a frame or more, and then catches up."""
    random, stuck, shown = np.random.default_rng(2), 0, None
    for picture in pictures:
        stuck = stuck - 1 if stuck else (random.random() < 0.05) * random.integers(1, 4)
        shown = shown if stuck and shown is not None else picture
        yield shown


def flickering(pictures):
    random = np.random.default_rng(3)
    for picture in pictures:
        yield (picture * random.uniform(0.85, 1.3)).clip(0, 255).astype(np.uint8)


def knocked(pictures):
    """Every four seconds the camera shakes for half a second, and stays a little off."""
    for index, picture in enumerate(pictures):
        since = index % 120
        shake = round(4 * np.sin(since * 1.3)) if since < 15 else 0
        yield np.roll(picture, (shake, shake + index // 120 % 2), (0, 1))


def remux(path, *sources, retime=None, options=None, file=None):
    """The first stream of each of `sources` in one file, without encoding them again.

    `retime(kind, seconds)` gives the seconds to add to a packet. With a `file` that cannot seek,
    the header is left unfinished.
    """
    with ExitStack() as opened:
        format_ = av.format.ContainerFormat(path.suffix[1:]).name if file else None
        target = opened.enter_context(av.open(file or str(path), "w", format_, options))
        packets = []
        for clip in (opened.enter_context(av.open(str(source))) for source in sources):
            stream = target.add_stream_from_template(clip.streams[0])
            for packet in clip.demux(clip.streams[0]):
                if packet.size:
                    seconds = float(packet.dts * packet.time_base)
                    shift = retime(stream.type, seconds) if retime else 0
                    packet.pts += round(shift / packet.time_base)
                    packet.dts += round(shift / packet.time_base)
                    packet.stream = stream
                    packets.append((seconds + shift, packet))
        target.mux([packet for _, packet in sorted(packets, key=lambda timed: timed[0])])
    return path


def counting(index=0):
    """Black to white from left to right, a red corner, and a bar that counts the frames."""
    picture = np.tile(np.linspace(0, 255, 192)[None, :, None], (128, 1, 3)).astype(np.uint8)
    picture[:32, :64] = 200, 30, 30
    picture[96:] = 0
    picture[96:, : 2 * index] = 255
    return picture


def count_of(frame):
    """The index with which a decoded picture was drawn by `counting`."""
    return round(frame.grey[104:].mean() / 255 * frame.grey.shape[1] / 2)
