"""An uploaded archive is read as the library reads the same collection."""

import io
import shutil
import tarfile
from pathlib import Path
from tempfile import mkdtemp

import pytest

from app.serving.endpoint import _dataset_or_files
from app.serving.uploads import image_files, uploaded_dataset
from diet_core import DietError, Task
from diet_core.data.files import find_files
from tests.data.test_formats import FORMATS, REFUSED
from tests.data.test_layouts import LAYOUTS, RIGHT, contents, layout, pack, write


def upload(paths, parent, most_bytes=10**6):
    """Send copies, since an upload's files are moved."""
    incoming, kept = mkdtemp(dir=parent), mkdtemp(dir=parent)
    sent = [(Path(shutil.copy(path, incoming)), path.name) for path in paths]
    return image_files(sent, Path(kept), most_bytes)


def test_loose_files_stay_pictures_of_the_concept(tmp_path):
    folder = write(tmp_path / "set", layout("{snake}_{i}.jpg"))
    loose = upload(folder.iterdir(), tmp_path)
    assert _dataset_or_files(loose, "pug", "beagle") == loose
    assert len(Task.from_pictures(folder, "pug", "beagle").concepts["pug"]) == 6
    zipped = find_files([pack(folder, tmp_path / "set.zip")])
    assert _dataset_or_files(zipped, "pug", "cat") == zipped
    assert contents(_dataset_or_files(zipped, "pug", "")) == RIGHT


def test_a_tar_writes_only_its_own_folder_and_keeps_to_the_limit(tmp_path):
    path = write(tmp_path, {"in/a.tgz": ""}) / "in/a.tgz"
    with tarfile.open(path, "w:gz") as archive:
        for name in ("../out.jpg", "/pug/1.jpg"):
            member = tarfile.TarInfo(name)
            member.size = 5000
            archive.addfile(member, io.BytesIO(bytes(5000)))
    assert [file.name for file in upload([path], path.parent)] == ["pug/1.jpg"]
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert not (path.parent / "out.jpg").exists()
    with pytest.raises(DietError, match="unpacks to more than"):
        upload([path], path.parent, most_bytes=8000)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(DietError, match="cannot be unpacked"):
        find_files([path])


def as_upload(tmp_path, files, name="set.zip"):
    archive = pack(write(tmp_path / "set", files), tmp_path / name)
    return uploaded_dataset(upload([archive], tmp_path))


@pytest.mark.parametrize("name", ["set.zip", "set.tar.gz"])
@pytest.mark.parametrize(("pattern", "beside"), LAYOUTS)
def test_every_layout_is_read(tmp_path, pattern, beside, name):
    assert contents(as_upload(tmp_path, layout(pattern) | beside, name)) == RIGHT


@pytest.mark.parametrize("files", FORMATS)
def test_every_format_is_read(tmp_path, files):
    assert contents(as_upload(tmp_path, files)) == RIGHT


@pytest.mark.parametrize(("files", "message"), REFUSED)
def test_what_is_not_read_is_named(tmp_path, files, message):
    with pytest.raises(DietError, match=message):
        as_upload(tmp_path, files)
