"""Streams served on loopback, and short recordings to serve."""

import base64
import os
import socket
import struct
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from unittest.mock import patch

import av
import numpy as np

LOGIN = "anna:hunter2"


@contextmanager
def serving(send, kind="video/mp2t"):
    """The address, with `LOGIN` in it, at which `send` writes to a connection. It may be bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = (
                self.headers["Authorization"]
                == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
            )
            self.send_response(200 if known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", kind)
            if known and not callable(send):
                self.send_header("Content-Length", str(len(send)))
            self.end_headers()
            with suppress(ConnectionError):
                if known:
                    send(self.connection) if callable(send) else self.wfile.write(send)

        def log_message(self, *_):
            pass

    direct = patch.dict(os.environ, no_proxy="127.0.0.1")
    with direct, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{LOGIN}@127.0.0.1:{server.server_port}/live?key=hunter2"
        finally:
            server.shutdown()


def reset(connection):
    """Break a connection off, as a camera that loses power behind a router."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(connection.detach())


def transport_stream(seconds, start=0):
    """MPEG-TS of 10 pictures a second that get brighter, with a tone in its second half."""
    content = BytesIO()
    with av.open(content, "w", "mpegts") as container:
        video = container.add_stream("libx264", 10, {"preset": "ultrafast", "g": "5"})
        video.width, video.height, video.codec_context.thread_count = 64, 48, 1
        audio = container.add_stream("mp2", 16_000, layout="mono")
        for index in range(10 * seconds):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64), 4 * index, np.uint8), "gray")
            frame.pts, frame.time_base = 10 * start + index, Fraction(1, 10)
            wave = (
                np.sin(np.arange(1600, dtype=np.float32) * np.pi / 8) * 0.5 * (index >= 5 * seconds)
            )
            sound = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            sound.sample_rate, sound.time_base = 16_000, Fraction(1, 16_000)
            sound.pts = 1600 * frame.pts
            container.mux([*video.encode(frame), *audio.encode(sound)])
        container.mux([*video.encode(), *audio.encode()])
    return content.getvalue()
