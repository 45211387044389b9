"""Notes every attempt of this Python process to reach another machine."""

import socket
import sys

_LOCAL = (None, "", "localhost", "127.0.0.1", "::1")


def watch(note):
    """From now on, refuse each attempt, and call `note` with its host."""

    def hook(event, arguments):
        if event in ("socket.connect", "socket.sendto"):
            remote = arguments[0].family in (socket.AF_INET, socket.AF_INET6)
            host = arguments[1][0] if remote else None
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = arguments[0]
        else:
            return
        if host not in _LOCAL:
            note(host)
            raise ConnectionRefusedError(f"the tests reach no other machine, such as {host}")

    sys.addaudithook(hook)
