import json
import threading
from types import SimpleNamespace

import huggingface_hub
import pyarrow
import pyarrow.parquet
import pytest
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

from diet_core import DietError
from diet_core.data import hub


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        huggingface_hub.HfFileSystem, "open", lambda *_: (tmp_path / "test.parquet").open("rb")
    )
    return hub.HUB_DATASETS["pets"]


def test_a_set_is_downloaded_once_and_unpacked_by_class(pets, birds, tmp_path, monkeypatch):
    features = {"label": {"names": ["great_dane", "Ram C/V?"], "_type": "ClassLabel"}}
    images = [{"bytes": path.read_bytes(), "path": None} for path in birds[:3]]
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table({"image": images, "label": [1, 0, 1]}, metadata=metadata)
    pyarrow.parquet.write_table(table, tmp_path / "test.parquet")
    asked = []

    def download(_, name, **__):
        asked.append(name)
        return tmp_path / "test.parquet"

    listing = ["README.md", "data/train-0.parquet", "data/test-0.parquet"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert list(hub.fetch(pets))[-1].total == 3
    assert list(hub.fetch(pets)) == []
    assert asked == ["data/test-0.parquet"]
    classes = hub.open_fetched(pets).classes
    assert {name: len(files) for name, files in classes.items()} == {"Ram C-V?": 2, "great dane": 1}
    assert classes["great dane"][0].read() == birds[1].read_bytes()
    assert not any("?" in path.name for path in pets.folder.iterdir())  # Windows refuses it


def test_a_set_with_numbered_labels_is_refused_before_its_download(pets, tmp_path, monkeypatch):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["1", "2"]}}}})}
    pyarrow.parquet.write_table(
        pyarrow.table({"label": [0]}, metadata=metadata), tmp_path / "test.parquet"
    )
    monkeypatch.setattr(
        huggingface_hub, "list_repo_files", lambda *_, **__: ["data/test-0.parquet"]
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(DietError, match="numbers its classes"):
        list(hub.fetch(pets))


def test_offline_says_what_to_do_and_leaves_nothing(pets, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DietError, match="Check the internet connection"):
        list(hub.fetch(pets))
    assert not pets.folder.exists()


def test_xets_two_counts_are_one_download(pets, monkeypatch):
    reported, seen = threading.Event(), threading.Event()
    report = SimpleNamespace(
        total_bytes=10**8,
        total_bytes_completed=10**8,
        total_transfer_bytes_completed=10**8,
        total_bytes_completion_rate=1,
        total_transfer_bytes_completion_rate=1,
    )

    def download(*_, tqdm_class, **__):
        bars = {"reconstruction_desc": "", "log_level": 0, "tqdm_class": tqdm_class}
        try:
            with XetDownloadProgressReporter(**bars) as reporter:
                reporter.update_progress(report)
        finally:
            reported.set()
        seen.wait(30)

    monkeypatch.setattr(
        huggingface_hub, "list_repo_files", lambda *_, **__: ["data/test-0.parquet"]
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    work = hub.fetch(pets)
    next(work)
    reported.wait(30)
    assert next(work).done == 100
    seen.set()
