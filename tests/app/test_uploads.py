import secrets
import shutil
import time
from pathlib import Path

import pytest

from app.uploads import claim_pictures
from app.visitors import IDLE_SECONDS, Visitor, Visitors
from diet_core import DietError
from diet_core.data.passing import PassingMemory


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
    visitor = Visitor()
    names = ["all/owl/1.png", "all/owl/._1.png", "all/hen/1.png"]
    claim_pictures(upload(dict(zip(names, birds, strict=False))), visitor)
    assert {name: len(each) for name, each in visitor.collection.classes.items()} == {
        "hen": 1,
        "owl": 1,
    }
    assert not list(tmp_path.iterdir())


def test_a_bad_upload_loses_nothing(upload, birds):
    visitor = Visitor()
    claim_pictures(upload({"a.png": birds[0]}), visitor)
    with pytest.raises(DietError, match=r"notes\.txt is not a picture"):
        claim_pictures(upload({"notes.txt": Path(__file__)}), visitor)
    assert visitor.pictures[0].read() == birds[0].read_bytes()


def test_an_upload_over_the_limit_is_refused(upload, birds):
    with pytest.raises(DietError, match="larger than the limit"):
        claim_pictures(upload({"a.png": birds[0]}), Visitor(), most_bytes=10)


def test_a_servers_own_file_is_not_an_upload(tmp_path_factory, upload, birds):
    own = shutil.copy(birds[0], tmp_path_factory.mktemp("server") / secrets.token_hex(16))
    with pytest.raises(DietError, match="did not arrive"):
        claim_pictures({"files": [{"name": "a.png", "stored": str(own)}]}, Visitor())
    assert own.exists()


def test_an_idle_visitors_files_are_deleted(upload, birds):
    visitors = Visitors()
    visitor = visitors.of("a")
    claim_pictures(upload({"a.png": birds[0]}), visitor)
    visitors.sweep(time.monotonic())
    assert visitor.folder.exists()
    thumbnails = PassingMemory(100, len)
    thumbnails.put("a.png", b"small")
    visitors.sweep(time.monotonic() + IDLE_SECONDS + 1)
    assert not visitor.folder.exists()
    assert visitors.of("a").pictures == []
    assert thumbnails.get("a.png") is None
