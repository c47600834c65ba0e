"""A public server with a password and a small model."""

import pytest

from app.server import build, launch
from app.serving.hosting import Hosting
from app.serving.lab import Lab
from benchmarks.load.page_client import PageClient

PASSWORD = "sésame"
ENDLESS = {"epochs": 200, "brake": False, "depth": "all", "per_class": 32}


@pytest.fixture(scope="package")
def lab(tiny):
    return Lab(Hosting(is_public=True, models=(tiny(),), password=PASSWORD))


@pytest.fixture(scope="package")
def address(lab):
    demo = build(lab)
    launch(demo)
    yield demo.local_url
    demo.close()


@pytest.fixture
def visit(address):
    def arrive(**choices):
        page = PageClient(address, PASSWORD)
        page.choose(**{"epochs": 2, "per_class": 1} | choices)
        return page

    return arrive
