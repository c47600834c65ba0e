import pytest
from playwright.sync_api import expect

from benchmarks.load.running import running_app, running_chromium
from tests.browser.actions import expect_status
from tests.browser.driving import watched_pages
from tests.browser.held_app import Hold

expect.set_options(timeout=120_000)


@pytest.fixture(scope="package")
def chromium():
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture(scope="package")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="package")
def servers_hold(tmp_path_factory):
    return Hold(tmp_path_factory.mktemp("hold") / "editions")


@pytest.fixture
def hold(servers_hold):
    yield servers_hold
    servers_hold.release()


@pytest.fixture(scope="package")
def address(tiny, scratch, servers_hold):
    with running_app(servers_hold.command, DIET_MODELS=tiny(), TMPDIR=str(scratch)) as (address, _):
        yield address


@pytest.fixture
def visit(chromium, address):
    """Opens pages on a server with a small model."""
    with watched_pages(chromium, address) as open_page:
        yield open_page


@pytest.fixture(scope="package")
def page_without_model(chromium, tmp_path_factory):
    empty = str(tmp_path_factory.mktemp("no-model"))
    with (
        running_app(HF_HUB_OFFLINE="1", HF_HUB_CACHE=empty) as (address, _),
        watched_pages(chromium, address) as visit,
    ):
        page = visit(reduced_motion="reduce")
        expect_status(page, "siglip.* could not be loaded.* The Learn tab works without it")
        yield page
