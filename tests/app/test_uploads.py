import secrets
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from app.serving.sessions import Session, SessionStore, run_bytes
from app.serving.ttl_cache import IDLE_SECONDS, TtlCache
from app.serving.uploads import claim_images
from diet_core import DietError
from diet_core.records.edit import Edit


@pytest.fixture
def upload(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))

    def uploaded(files):
        stored = {
            name: shutil.copy(path, tmp_path / secrets.token_hex(16))
            for name, path in files.items()
        }
        return {"files": [{"name": name, "stored": str(path)} for name, path in stored.items()]}

    return uploaded


def test_class_folders_survive_and_files_leave_the_shared_folder(upload, birds, tmp_path):
    session = Session()
    names = ["all/owl/1.png", "all/owl/._1.png", "all/hen/1.png"]
    claim_images(upload(dict(zip(names, birds, strict=False))), session)
    assert {name: len(each) for name, each in session.dataset.classes.items()} == {
        "hen": 1,
        "owl": 1,
    }
    assert not list(tmp_path.iterdir())


def test_a_bad_upload_loses_nothing(upload, birds):
    session = Session()
    claim_images(upload({"a.png": birds[0]}), session)
    with pytest.raises(DietError, match=r"notes\.txt is not a picture"):
        claim_images(upload({"notes.txt": Path(__file__)}), session)
    assert session.images[0].read() == birds[0].read_bytes()


def test_an_upload_over_the_limit_is_refused(upload, birds):
    with pytest.raises(DietError, match="larger than the limit"):
        claim_images(upload({"a.png": birds[0]}), Session(), most_bytes=10)


def test_a_servers_own_file_is_not_an_upload(tmp_path_factory, upload, birds):
    own = shutil.copy(birds[0], tmp_path_factory.mktemp("server") / secrets.token_hex(16))
    with pytest.raises(DietError, match="did not arrive"):
        claim_images({"files": [{"name": "a.png", "stored": str(own)}]}, Session())
    assert own.exists()


def test_an_idle_visitors_files_are_deleted(upload, birds):
    sessions = SessionStore()
    session = sessions.get("a")
    claim_images(upload({"a.png": birds[0]}), session)
    sessions.sweep(time.monotonic())
    assert session.folder.exists()
    thumbnails = TtlCache(100, len)
    thumbnails.put("a.png", b"small")
    sessions.sweep(time.monotonic() + IDLE_SECONDS + 1)
    assert not session.folder.exists()
    assert sessions.get("a").images == []
    assert thumbnails.get("a.png") is None


def test_the_run_that_a_run_went_on_from_counts_as_memory(small_task, tiny_run):
    start = small_task.after(tiny_run).start
    start = replace(start, edit=Edit(tensors={"weight": np.zeros(10**6, np.uint8)}))
    later = replace(tiny_run, metadata=replace(tiny_run.metadata, start=start))
    assert run_bytes(later) - run_bytes(tiny_run) == 10**6
