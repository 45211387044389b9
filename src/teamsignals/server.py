"""The web server of the app and of `live`: on loopback, and only for whoever has its token.

The token is in the printed address as `?token=`. Pages that link to others lie under `/TOKEN/`, so
that every relative link carries it. No cookie is used, as a browser would send one to any other
server on this machine.
"""

import secrets
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread, current_thread, main_thread
from time import sleep
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cheroot import wsgi
from werkzeug import Request, Response

from teamsignals.core.errors import InputError

_LOOPBACK = "127.0.0.1"
_THREADS = 32  # a browser holds one for each recording that it plays
_FAREWELL = 1.0  # s: twice the time between an open live page's requests
_BLOCK_BYTES = 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "SAMEORIGIN",
}
_REFUSAL = "Open the address that teamsignals printed."


@contextmanager
def serving(application: WSGIApplication, port: int = 0) -> Iterator[str]:
    """Serve a WSGI `application`, and yield its address. Port 0 is any that is free."""
    token = secrets.token_urlsafe(24)
    server = wsgi.Server(
        (_LOOPBACK, port),
        _guarded(application, token),
        numthreads=_THREADS,
        request_queue_size=_THREADS,
        shutdown_timeout=0,  # a paused recording's request would never end
    )
    try:
        server.prepare()
    except OSError:
        raise InputError(f"Port {port} is in use or not allowed; give another.") from None
    Thread(target=server.serve, daemon=True).start()
    try:
        yield f"http://{_LOOPBACK}:{server.bind_addr[1]}/?token={token}"
    finally:
        server.stop()


@contextmanager
def serving_page(page: Callable[[], str], port: int = 0) -> Iterator[str]:
    """Serve only the HTML that `page` returns, and let an open page fetch its last state."""
    opened = Event()

    @Request.application
    def application(request: Request) -> Response:
        if (request.method, request.path) != ("GET", "/"):
            return Response(_REFUSAL, 403)
        opened.set()
        return Response(page(), mimetype="text/html")

    with serving(application, port) as address:
        yield address
        if opened.is_set():
            sleep(_FAREWELL)


@contextmanager
def stop_on_signals(stop: Event) -> Iterator[Event]:
    """Let Ctrl-C, a closed terminal or a shutdown set `stop`, in place of an interruption."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    with ExitStack() as handlers:
        for number in numbers if current_thread() is main_thread() else ():
            handlers.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


def _guarded(application: WSGIApplication, token: str) -> WSGIApplication:
    """Refuse a request without the token, under another host's name, or from another site."""

    def guard(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request, prefix = Request(environ), f"/{token}"
        host, path = request.headers.get("Host", ""), environ["PATH_INFO"]
        given = request.args.get("token", "") if path == "/" else path[1:].partition("/")[0]
        allowed = (
            secrets.compare_digest(given.encode(), token.encode())
            # Another site can point its name at this machine, but it then sends that name.
            # The port is not checked, so that a tunnel may use another.
            and host.partition(":")[0] in (_LOOPBACK, "localhost")
            and request.origin in (None, f"http://{host}")
        )
        inner = environ | {"SCRIPT_NAME": prefix, "PATH_INFO": path.removeprefix(prefix)}
        response = Response.from_app(application, inner) if allowed else Response(_REFUSAL, 403)
        response.headers.update(_HEADERS)
        while environ["wsgi.input"].read(_BLOCK_BYTES):  # or the server would read it all at once
            pass
        return response(environ, start_response)

    return guard
