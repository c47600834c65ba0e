import json
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

from diet_core import Settings, Task, load_run, save_run, unlearn
from diet_core.cli import main
from diet_core.config.paths import ASSETS
from diet_core.methods import METHODS

OTHER_BREEDS = ["american_bulldog", "bengal", "chihuahua", "keeshond", "persian", "samoyed"]


def pytest_configure(config):
    """Give all workers one new feature cache, and a core each."""
    if hasattr(config, "workerinput"):
        return
    # UMAP takes two minutes to compile, and seconds to run uncompiled on a few points.
    os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
    features = tempfile.TemporaryDirectory(prefix="diet-tests-")
    config.add_cleanup(features.cleanup)
    os.environ["DIET_CACHE"] = features.name
    if config.getoption("numprocesses", None):
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share a server or a model on one worker, with the longest group first."""
    order = ["real page", "quick", "real model"]

    def kind(item):
        if not item.get_closest_marker("real_model"):
            return "quick"
        return "real page" if item.get_closest_marker("browser") else "real model"

    items.sort(key=lambda item: order.index(kind(item)))
    for item in items:
        group = kind(item)
        if group == "quick":
            group = "browser" if item.get_closest_marker("browser") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("clip") is the folder of a small random CLIP."""
    from tests.tiny_models import SAVERS  # slow to import, and only workers need it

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


@pytest.fixture
def diet(capsys):
    """Runs the command, and returns its status with all that it wrote to stderr."""

    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return status, capsys.readouterr().err

    return run


@pytest.fixture
def summary_of(tmp_path_factory):
    """Saves a run, and returns its run.json."""

    def saved(run):
        folder = tmp_path_factory.mktemp("run")
        save_run(run, folder)
        return json.loads((folder / "run.json").read_bytes())

    return saved


@pytest.fixture
def registry():
    """Forgets the methods that a test registers."""
    before = dict(METHODS)
    yield METHODS
    METHODS.clear()
    METHODS.update(before)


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


@pytest.fixture(scope="session")
def few_breeds(photos, tmp_path_factory):
    """All the pugs, and four photos each of some other breeds, look-alikes among them."""
    folder = tmp_path_factory.mktemp("breeds")
    shutil.copytree(photos / "pets" / "pug", folder / "pug")
    for breed in OTHER_BREEDS:
        (folder / breed).mkdir()
        for path in sorted((photos / "pets" / breed).iterdir())[:4]:
            shutil.copyfile(path, folder / breed / path.name)
    return folder
