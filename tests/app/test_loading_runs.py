"""A downloaded run comes back, to another visitor."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from app.serving.run_archive import read_run_file
from benchmarks.load.page_client import RefusedError
from diet_core import load_run

SAMPLES = sorted((Path(__file__).parents[1] / "samples").glob("run-*"))


@pytest.fixture
def files(visit):
    page = visit()
    run = page.make_run()
    archive = zipfile.ZipFile(io.BytesIO(page.zip_of(run)))
    return {name: archive.read(name) for name in archive.namelist()}, page.state()["run"]["run"]


def zipped(files, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def with_summary(files, **changes):
    summary = json.loads(files["run.json"])
    settings = summary["settings"] | changes.pop("settings", {})
    return files | {"run.json": json.dumps(summary | changes | {"settings": settings})}


def test_it_has_the_same_figures_and_can_be_audited_and_continued(visit, files, tmp_path):
    content, original = files
    as_a_mac_zips = {f"my run/{name}": data for name, data in content.items()}
    as_a_mac_zips["__MACOSX/my run/._run.json"] = b"x"
    page = visit()
    stage = page.load_run(zipped(as_a_mac_zips, tmp_path / "run.zip"))
    loaded = stage["run"]
    assert (loaded["view"], loaded["thumbnails"]) == (original["view"], original["thumbnails"])
    assert stage["status"]["text"].startswith("Loaded")
    assert "relearning" in [card["key"] for card in page.audit()["board"]["cards"]]

    page.choose(start=loaded["id"], **{"class": "bengal"})
    assert page.download(page.make_run()).metadata.concepts == ("bengal", "pug")


def test_its_paths_are_ignored(visit, files, tmp_path):
    content = with_summary(files[0], sources=[str(tmp_path)]) | {"../stray.json": "{}"}
    page = visit()
    run = page.load_run(zipped(content, tmp_path / "run.zip"))["run"]["id"]
    assert page.download(run).metadata.sources == ()


def test_bad_files_get_their_cause_and_no_path_of_the_server(visit, lab, files, tiny, tmp_path):
    content = files[0]
    first, *later = json.loads(content["run.json"])["epochs"]
    cases = {
        "needs one of these": with_summary(content, settings={"model": tiny("clip")}),
        "newer DIET Lab": with_summary(content, format_version=99),
        "does not match its hash": content | {"arrays.safetensors": b"0" * 99},
        "run.json is damaged": content | {"run.json": "{"},
        "holds 0": {name: data for name, data in content.items() if "adapter" in name},
        "holds 2": content | {"again/run.json": "{}"},
        "too large": content | {"padding.safetensors": bytes(201_000_000)},
        "cannot be drawn": with_summary(content, epochs=[first | {"losses": {"odd": 1}}, *later]),
    }
    page = visit()
    for cause, case in cases.items():
        with pytest.raises(RefusedError, match=cause) as refusal:
            page.load_run(zipped(case, tmp_path / "run.zip"), model=tiny("clip"))
        assert "diet-visitor" not in str(refusal.value)
    whole = zipped(content, tmp_path / "run.zip")
    whole.write_bytes(whole.read_bytes()[:-99])
    with pytest.raises(RefusedError, match="not a complete zip"):
        page.load_run(whole)
    session = lab.sessions.get(page.visitor)
    assert (session.runs, list(session.folder.iterdir())) == ([], [])


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_runs_of_every_released_version_load(sample, tmp_path):
    saved = load_run(sample)
    path = Path(shutil.make_archive(tmp_path / "run", "zip", sample))
    assert read_run_file(path, "run.zip", 10**8, [saved.settings.model]).after == saved.after
