from contextlib import closing
from http.client import HTTPConnection
from socket import create_connection
from socketserver import TCPServer
from urllib.parse import urlsplit

import pytest

from teamsignals import InputError
from teamsignals.realtime.server import serving


@pytest.fixture(scope="module")
def address():
    with serving(lambda: "Zoë's figures") as printed:
        yield urlsplit(printed)


def ask(address, path, host=None, method="GET"):
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.putrequest(method, path, skip_host=host is not None)
        if host:
            connection.putheader("Host", host)
        connection.endheaders()
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


@pytest.mark.parametrize("host", [None, "localhost:8000"])
def test_the_printed_address_gives_the_page_and_lets_no_one_keep_it(address, host):
    status, text, headers = ask(address, f"/?{address.query}", host)
    assert (status, text) == (200, "Zoë's figures")
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")
    assert "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/?token=",
        "/?token=wrong",
        "/?{}x",
        "/pyproject.toml?{}",
        "/../README.md?{}",
        "/live.js?{}",
    ],
)
def test_nothing_else_is_served(address, path):
    status, text, _ = ask(address, path.format(address.query))
    assert (status, text) == (403, "Open the address that teamsignals printed.")


@pytest.mark.parametrize("host", ["", "example.org", "127.0.0.1.example.org", "localhost.example"])
def test_a_request_under_another_name_is_refused_despite_the_token(address, host):
    assert ask(address, f"/?{address.query}", host)[0] == 403


def test_nothing_can_be_sent_to_it(address):
    assert ask(address, f"/?{address.query}", method="POST")[0] == 501


def test_it_listens_on_loopback_only_with_a_new_token_each_time(address, monkeypatch):
    bound, activate = [], TCPServer.server_activate
    monkeypatch.setattr(
        TCPServer, "server_activate", lambda s: (bound.append(s.socket.getsockname()), activate(s))
    )
    with serving(str) as other:
        assert bound == [("127.0.0.1", urlsplit(other).port)]
        assert urlsplit(other).query != address.query
        assert len(address.query.removeprefix("token=")) >= 32


def test_a_port_in_use_is_named(address):
    with pytest.raises(InputError, match=f"Port {address.port} "), serving(str, address.port):
        pass


def test_a_port_can_be_used_again_at_once():
    with serving(str) as printed:
        first = urlsplit(printed)
        with create_connection((first.hostname, first.port)) as browser:
            browser.sendall(b"GET / HTTP/1.0\r\n\r\n")
            while browser.recv(4096):  # the server closes first, and so its port lingers
                pass
    with serving(str, first.port) as printed:
        assert urlsplit(printed).port == first.port
