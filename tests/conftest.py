import os
from functools import cache
from pathlib import Path

import pytest

from diet_core import Settings, Task, load_run, unlearn
from diet_core.paths import ASSETS, cache_folder
from tests.tiny_models import SAVERS


def pytest_collection_modifyitems(items):
    """The quick tests first: they fail sooner, and leave a core free for the linters."""
    items.sort(key=lambda item: any(map(item.get_closest_marker, ("real_model", "browser"))))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    # UMAP's compiled code is worth keeping between test runs. Features are not.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "numba"))
    os.environ["DIET_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("clip") is the folder of a small random CLIP."""

    @cache
    def folder_of(family="siglip"):
        folder = tmp_path_factory.mktemp(family)
        SAVERS[family](folder)
        return str(folder)

    return folder_of


@pytest.fixture(scope="session")
def quick(tiny):
    """Settings for a run of a few milliseconds."""

    def settings(family="siglip", **changes):
        base = {"shots": 4, "epochs": 3, "per_class": 2, "brake": False, "precision": "float32"}
        return Settings(**{"model": tiny(family)} | base | changes)

    return settings


@pytest.fixture(scope="session")
def small_task():
    return Task.built_in("bird", ["flag", "fruit", "house"])


@pytest.fixture(scope="session")
def tiny_run(small_task, quick):
    return unlearn(small_task, quick())


@pytest.fixture(scope="session")
def recording():
    return load_run(ASSETS / "recordings" / "first-run")


@pytest.fixture(scope="session")
def birds():
    return sorted((ASSETS / "collection" / "bird").iterdir())


@pytest.fixture(scope="session")
def photos():
    if "DIET_TEST_PHOTOS" not in os.environ:
        pytest.skip("DIET_TEST_PHOTOS does not name a folder with pets/, a folder a breed")
    return Path(os.environ["DIET_TEST_PHOTOS"])
