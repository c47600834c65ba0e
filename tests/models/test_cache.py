import os
import shutil

import torch

from diet_core import Task, unlearn
from diet_core.models.cache import DiskCache
from diet_core.training.estimate import estimate
from diet_core.training.pipeline import run_events
from diet_core.utils.progress import Progress


def encodes(task, settings):
    events = run_events(task, settings)
    return any(isinstance(e, Progress) and e.phase == "Encoding pictures" for e in events)


def test_features_are_kept_by_content_and_model(birds, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path / "cache"))
    task = Task.from_pictures(shutil.copy(birds[0], tmp_path / "a.png"), "bird", "flag")
    first = unlearn(task, quick())
    assert not encodes(Task.from_pictures(birds[0], "bird", "flag"), quick())
    assert encodes(task, quick("clip"))

    for entry in DiskCache().folder.iterdir():
        entry.write_bytes(b"damaged")
    assert (unlearn(task, quick()).result.image_embeddings == first.result.image_embeddings).all()
    shutil.copy(birds[1], tmp_path / "a.png")
    assert encodes(task, quick())


def test_the_least_recently_used_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    monkeypatch.setenv("DIET_CACHE_GB", "0.000009")
    cache = DiskCache()
    for age, key in enumerate("abc"):
        cache.put(key, torch.zeros(1000))
        os.utime(cache._path(key), (age, age))
    cache.get("a")
    cache.trim()
    assert [key in cache for key in "abc"] == [True, False, True]


def test_a_cache_that_cannot_be_read_is_empty(small_task, quick, tmp_path, monkeypatch):
    # Root may read any folder, but nobody can use a name that is too long.
    monkeypatch.setenv("DIET_CACHE", str(tmp_path / ("x" * 300)))
    assert estimate(small_task, quick()).seconds > 0
    assert unlearn(small_task, quick()).result.ending == "epochs"
