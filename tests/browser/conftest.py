import pytest
from playwright.sync_api import expect

from benchmarks.load.running import running_app, running_chromium
from diet_core import Settings, audit_run, unlearn
from diet_core.data.task import breeds_task
from tests.browser.actions import expect_status
from tests.browser.driving import watched_pages

expect.set_options(timeout=120_000)


@pytest.fixture(scope="package")
def address():
    """As on a laptop that has the model, and was then taken off the network."""
    audit_run(unlearn(breeds_task(), Settings(method="gs-lora", epochs=1)))  # fills the cache
    with running_app(HF_HUB_OFFLINE="1") as (address, _):
        yield address


@pytest.fixture(scope="package")
def chromium():
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def visit(chromium, address):
    with watched_pages(chromium, address) as open_page:
        yield open_page


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture(scope="package")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="package")
def small_server(tiny, scratch):
    with running_app(DIET_MODELS=tiny(), TMPDIR=str(scratch)) as (address, _):
        yield address


@pytest.fixture
def visit_small(chromium, small_server):
    """As `visit`, on a server with a small model."""
    with watched_pages(chromium, small_server) as open_page:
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
