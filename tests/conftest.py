import atexit
import gc
import json
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

from diet_core import Settings, Task, load_run, save_run, unlearn
from diet_core.cli import main
from diet_core.data.dataset import breeds_dataset
from diet_core.data.split import in_seeded_order
from diet_core.methods import METHODS
from diet_core.utils.paths import ASSETS

OWN_CACHE = pytest.StashKey[str]()
OTHER_BREEDS = ["american bulldog", "bengal", "chihuahua", "keeshond", "persian", "samoyed"]


def pytest_configure(config):
    """Make the feature caches, and give each worker one core."""
    scratch = tempfile.TemporaryDirectory(prefix="diet-tests-")
    config.add_cleanup(scratch.cleanup)
    # Workers inherit this one, and so encode an image with the real model only once.
    os.environ.setdefault("DIET_TEST_CACHE", str(Path(scratch.name, "real")))
    config.stash[OWN_CACHE] = os.environ["DIET_CACHE"] = str(Path(scratch.name, "own"))
    # UMAP takes two minutes to compile, and seconds to run uncompiled on a few points.
    os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
    gc.set_threshold(100_000)  # each full collection walks all of torch and transformers
    atexit.register(gc.freeze)
    if config.getoption("numprocesses", None):
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    is_real = item.get_closest_marker("real_model")
    os.environ["DIET_CACHE"] = (
        os.environ["DIET_TEST_CACHE"] if is_real else item.config.stash[OWN_CACHE]
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Hand the tests to the workers a file at a time, the longest first.

    Those on SigLIP's pictures stay together, so that each picture is encoded once.
    """
    order = ["real_model", "browser", "slow", None]

    def kind(item):
        return next((name for name in order if name and item.get_closest_marker(name)), None)

    def group(item):
        if "page_without_model" in item.fixturenames:
            return "no-model"
        has_own_encodings = item.path.stem in ("test_real_clip", "test_mute_on_siglip")
        return "siglip" if kind(item) == "real_model" and not has_own_encodings else item.path.stem

    items.sort(key=lambda item: (order.index(kind(item)), group(item) != "siglip"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(f"{kind(item)}-{group(item)}"))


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
        base = {"shots": 4, "per_class": 2, "precision": "float32"}
        if METHODS[changes.get("method", "diet")].trains:
            base |= {"epochs": 3, "brake": False}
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
def few_breeds(tmp_path_factory):
    """All the pugs, and of some other breeds four photos that the page's task tests on too."""
    folder, classes = tmp_path_factory.mktemp("breeds"), breeds_dataset().classes
    for breed in ("pug", *OTHER_BREEDS):
        (folder / breed).mkdir()
        for file in in_seeded_order(classes[breed], 0)[: None if breed == "pug" else 4]:
            shutil.copy(file.path, folder / breed)
    return folder
