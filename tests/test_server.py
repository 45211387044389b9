import gc
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from werkzeug import Request, Response

from teamsignals import InputError
from teamsignals.server import serving, serving_page

REFUSED = (403, "Open the address that teamsignals printed.")


@Request.application
def echo(request):
    return Response(f"Zoë {request.method} {request.path}")


@pytest.fixture(scope="module")
def address():
    with serving(echo) as printed:
        yield urlsplit(printed)


def ask(address, path, method="GET", **headers):
    path = path.format(address.query.removeprefix("token="))
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.putrequest(method, path, skip_host="Host" in headers)
        for name, value in headers.items():
            connection.putheader(name, value)
        connection.endheaders()
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


@pytest.mark.parametrize("headers", [{}, {"Host": "localhost:8000"}])
def test_the_printed_address_gives_the_page_and_lets_no_one_keep_it(address, headers):
    status, text, headers = ask(address, "/?token={}", **headers)
    assert (status, text) == (200, "Zoë GET /")
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "no-referrer")
    assert not {"Access-Control-Allow-Origin", "Set-Cookie"} & set(headers)


def test_a_page_under_the_token_can_send_to_its_own_origin(address):
    answer = ask(address, "/{}/save", "POST", Origin=f"http://{address.netloc}")
    assert answer[:2] == (200, "Zoë POST /save")


@pytest.mark.parametrize(
    "path", ["/", "/?token=", "/?token=wrong", "/?token={}x", "/{}x/", "/x/{}/", "/x?token={}"]
)
def test_nothing_is_served_without_the_token(address, path):
    assert ask(address, path)[:2] == REFUSED


@pytest.mark.parametrize("host", ["example.org", "127.0.0.1.example.org", "localhost.example"])
def test_a_request_under_another_name_is_refused_despite_the_token(address, host):
    assert ask(address, "/?token={}", Host=host)[:2] == REFUSED


@pytest.mark.parametrize("origin", ["null", "https://example.org", "http://127.0.0.1:1"])
def test_a_request_from_another_site_is_refused_despite_the_token(address, origin):
    assert ask(address, "/{}/save", "POST", Origin=origin)[:2] == REFUSED


def test_a_single_page_is_all_that_its_server_gives_or_takes(monkeypatch):
    monkeypatch.setattr("teamsignals.server._FAREWELL", 0)
    with serving_page(lambda: "figures") as printed:
        assert ask(urlsplit(printed), "/?token={}")[:2] == (200, "figures")
        assert ask(urlsplit(printed), "/?token={}", "POST")[:2] == REFUSED
        assert ask(urlsplit(printed), "/{}/live.js")[:2] == REFUSED


def test_it_listens_on_loopback_only_with_a_new_token_each_time(address):
    with serving(echo) as printed:
        other = urlsplit(printed)
        bound = {c.laddr for c in psutil.Process().net_connections() if c.laddr.port == other.port}
        assert bound == {("127.0.0.1", other.port)}
        assert other.query != address.query
        assert len(other.query.removeprefix("token=")) >= 32


@pytest.mark.filterwarnings("ignore:unclosed <socket")  # Cheroot leaves it to the collector
def test_a_port_in_use_is_named(address):
    with pytest.raises(InputError, match=f"Port {address.port} "), serving(echo, address.port):
        pass
    gc.collect()


def test_a_port_can_be_used_again_at_once():
    with serving(echo) as printed:
        port = urlsplit(printed).port
    for _ in range(2):
        with serving(echo, port) as printed:  # it closes first, and so its port lingers
            assert ask(urlsplit(printed), "/?token={}", Connection="close")[0] == 200
