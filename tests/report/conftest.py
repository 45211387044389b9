import pytest

_LOCAL = ("file:///", "data:", "blob:")
_NOT_FOUND = "Failed to load resource: net::ERR_FILE_NOT_FOUND"
_NO_TABLE_IS_CUT = """() => [...document.querySelectorAll('.scroll')].every(
    place => place.scrollWidth <= place.clientWidth + 1)"""


@pytest.fixture
def touch():
    """See `visit`."""


@pytest.fixture
def visit(browser, request):
    """Opens a page from disk.

    Until the test ends, it fails on a console message, on a request for an address, and on markup
    that came from a name. With `absent`, a recording may fail to load. A test that uses the
    fixture `touch` has a touch screen.
    """
    touch = "touch" in request.fixturenames
    page, faults, excused = browser.new_page(offline=True, has_touch=touch), [], set()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda r: r.url.startswith(_LOCAL) or faults.append(r.url))

    def check():
        assert page.locator("#planted").count() == 0
        assert set(faults) <= excused

    def open_page(path, width=1100, *, absent=False):
        check()
        excused.update([_NOT_FOUND] * absent)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri(), timeout=120_000)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        page.wait_for_function("() => !document.querySelector('.plot:not(:has(.trace, .hm))')")
        check()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.wait_for_function(_NO_TABLE_IS_CUT)
        return page

    with page:
        yield open_page
        check()
