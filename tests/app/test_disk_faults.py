"""The server goes on when its temporary disk is full, or its temporary folder is deleted."""

import errno
import os
import shutil
import threading

import pytest
from gradio_client import Client, handle_file

from app.serving import sessions
from app.serving.jobs import error_message
from benchmarks.load.page_client import RefusedError
from diet_core import DietError
from diet_core.utils.scratch import scratch_folder, sweep_scratch
from tests.app.conftest import PASSWORD


def test_a_full_disk_refuses_uploads_and_downloads_but_not_deleting(visit, birds, monkeypatch):
    page, mkdir = visit(), os.mkdir
    run = page.make_run()

    def full(path, *arguments, **options):
        if not os.path.exists(path):
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(os, "mkdir", full)
    for attempt in (lambda: page.send("pictures", birds[:1]), lambda: page.zip_of(run)):
        with pytest.raises(RefusedError, match=r"^[^/]*\(No space left on device\)[^/]*$"):
            attempt()
    page.leave()
    with pytest.raises(RefusedError, match="was deleted"):
        page.state()


def test_the_sweeper_outlives_an_error(monkeypatch):
    swept, errors = threading.Event(), [OSError("No space left on device")]

    class Store(sessions.SessionStore):
        def sweep(self, now):
            if errors:
                raise errors.pop()
            monkeypatch.undo()
            swept.set()

    monkeypatch.setattr(sessions, "SWEEP_SECONDS", 0.01)
    Store()
    assert swept.wait(30)


def test_uploads_work_after_the_temporary_folder_is_deleted(visit, lab, address, birds):
    earlier, folder = visit(), scratch_folder()
    earlier.upload(birds[:1])
    for page in (earlier, visit()):
        shutil.rmtree(folder)
        folder.with_suffix(".lock").unlink()
        page.add_pictures(birds[1:2])
        sweep_scratch()  # as another server does when it starts
        assert lab.sessions.get(page.visitor).newest_upload.files[0].read() == birds[1].read_bytes()
    client = Client(address, auth=("any", PASSWORD), verbose=False)
    shutil.rmtree(folder)
    pictures = [handle_file(birds[0])]
    summary, _ = client.predict("bird", "flag", pictures, {"epochs": 1}, api_name="/unlearn")
    assert summary["from_cache"] is False
    client.close()


def test_a_message_has_no_path_of_the_server():
    error = DietError(f"Cannot write {scratch_folder() / 'a' / 'run'}: No space left on device.")
    assert error_message(error) == "Cannot write a file: No space left on device."
