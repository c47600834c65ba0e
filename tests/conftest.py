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
from diet_core.config.paths import ASSETS
from diet_core.methods import METHODS

OWN_CACHE = pytest.StashKey[str]()
OTHER_BREEDS = ["american_bulldog", "bengal", "chihuahua", "keeshond", "persian", "samoyed"]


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
    """Keep tests that share a browser or a model on one worker, with the longest group first."""
    order = ["browser", None, "real_model"]

    def kind(item):
        return next((name for name in order if name and item.get_closest_marker(name)), None)

    # These start other processes, and would leave one worker idle if they came last.
    slow_files = ("test_examples", "test_zero_gpu", "test_resuming", "test_latent_map")
    items.sort(key=lambda item: (order.index(kind(item)), item.path.stem not in slow_files))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(kind(item) or item.path.stem))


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
