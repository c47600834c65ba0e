import errno
import os
import shutil

import torch
from safetensors.torch import save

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


def test_an_entry_with_any_byte_changed_is_a_miss(tmp_path):
    cache, tensor = DiskCache(tmp_path), torch.arange(6.0).view(2, 3)
    cache.put("a", tensor)
    content = cache._path("a").read_bytes()
    assert torch.equal(cache.get("a"), tensor)
    for place, byte in enumerate(content):
        cache._path("a").write_bytes(content[:place] + bytes([byte ^ 1]) + content[place + 1 :])
        assert cache.get("a") is None
    for other in (content, save({"tensor": tensor})):  # another key's, and one with no checksum
        cache._path("b").write_bytes(other)
        assert cache.get("b") is None


def test_a_full_disk_leaves_no_draft(tmp_path, monkeypatch):
    def fill_up(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill_up)
    cache = DiskCache(tmp_path)
    cache.put("a", torch.zeros(3))
    assert list(cache.folder.iterdir()) == []
