import pytest
from playwright.sync_api import expect

from tests.browser.driving import running_app, running_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def address():
    with running_app() as (address, _):
        yield address


@pytest.fixture(scope="package")
def chromium():
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def visit(chromium, address):
    """Opens pages, and fails the test on a script error or a request to another host."""
    contexts, faults = [], []
    own = (address, "data:", "blob:", "file:")

    def open_page(url=address, **options):
        contexts.append(
            chromium.new_context(**{"viewport": {"width": 1440, "height": 900}} | options)
        )
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        page.goto(url)
        page.wait_for_selector("[data-card=disk] .point")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(visit):
    return visit()
