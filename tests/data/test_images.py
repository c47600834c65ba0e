import zipfile

import numpy as np
import pytest
from PIL import Image

from diet_core import DietError, Task, embed, unlearn
from diet_core.data import limits
from diet_core.data.files import ImageFile, find_files
from diet_core.data.images import open_image
from diet_core.data.split import split_task


@pytest.fixture(scope="module")
def clean():
    ramps = np.stack(
        [*np.meshgrid(np.arange(96) * 2, np.arange(64) * 3), np.full((64, 96), 90)], -1
    )
    return Image.fromarray(ramps.astype(np.uint8))


def reopened(image, path, **options):
    image.save(path, **options)
    return open_image(ImageFile(path.name, path))


def difference(a, b):
    assert (a.mode, a.size) == ("RGB", b.size)
    return np.abs(np.asarray(a, float) - np.asarray(b.convert("RGB"), float)).mean()


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "WEBP", "GIF", "TIFF", "BMP", "JPEG"])
def test_format_is_read_from_the_content(clean, tmp_path, kind):
    assert difference(reopened(clean, tmp_path / "wrong.PNG", format=kind), clean) < 5


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_rotation_is_applied(clean, tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = clean.transpose(Image.Transpose.ROTATE_90)
    assert difference(reopened(sideways, tmp_path / f"a.{suffix}", exif=exif), clean) < 3


def test_cmyk_greyscale_and_sixteen_bits_keep_their_tones(clean, tmp_path):
    grey = clean.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(reopened(clean.convert("CMYK"), tmp_path / "a.jpg"), clean) < 3
    assert difference(reopened(grey, tmp_path / "b.png"), grey) == 0
    assert difference(reopened(deep, tmp_path / "c.png"), grey) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_white(tmp_path, mode):
    assert reopened(Image.new(mode, (8, 8)), tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


def test_a_white_drawing_on_transparency_is_seen(tmp_path):
    drawing = Image.new("RGBA", (8, 8))
    drawing.paste("white", (2, 2, 6, 6))
    seen = reopened(drawing, tmp_path / "a.png")
    assert (seen.getpixel((0, 0)), seen.getpixel((3, 3))) == ((0, 0, 0), (255, 255, 255))


def test_a_jpeg_may_lack_its_last_bytes_but_not_its_lower_half(birds, tmp_path):
    path = tmp_path / "a.jpg"
    whole = reopened(Image.open(birds[0]).convert("RGB"), path)
    content = path.read_bytes()
    for missing in (1, 2, 5, 20):
        path.write_bytes(content[:-missing])
        assert difference(open_image(ImageFile("a.jpg", path)), whole) < 3
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(DietError, match=r"a\.jpg"):
        open_image(ImageFile("a.jpg", path))


def test_pil_images_stand_for_their_files(birds, quick):
    images = [Image.open(path) for path in birds[:4]]
    run = unlearn(Task.from_pictures(images, "bird", "flag"), quick())
    assert run.metadata.count("shot") == 4
    assert np.array_equal(embed(run, [images[0], birds[1]]), embed(run, birds[:2]))
    assert embed(run, images[0]).shape[0] == 1
    with pytest.raises(DietError, match="a path or a PIL image"):
        embed(run, np.zeros((8, 8, 3)))


def test_48_megapixels_are_reduced(tmp_path):
    assert reopened(Image.new("RGB", (8000, 6000), "red"), tmp_path / "a.jpg").size == (2000, 1500)


@pytest.mark.parametrize("limit", ["IMAGE_PIXELS", "IMAGE_BYTES"])
def test_a_image_past_a_limit_is_refused(clean, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(DietError, match=r"a\.png .* limit"):
        reopened(clean, tmp_path / "a.png")


def test_clutter_is_ignored_and_bad_files_are_named(birds, tmp_path):
    content = birds[0].read_bytes()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("鳥 ü.WEBP", "__MACOSX/._x.jpg", ".DS_Store", "Thumbs.db", "鳥鳥 copy.jpg"):
            archive.writestr(name, content)
        archive.writestr("cut.jpg", content[:200])
        archive.writestr("notes.txt", "hello")
        archive.writestr("more.zip", "PK")
    split = split_task(
        Task.from_pictures(tmp_path / "a.zip", "bird", "flag"), shots=4, per_class=1, seed=0
    )
    assert [shot.file.name for _, shot in split.shots] == ["鳥 ü.WEBP"]
    assert sorted(notice.split()[1] for notice in split.notices) == [
        "cut.jpg",
        "more.zip",
        "notes.txt",
        "鳥鳥",
    ]
    assert "Unpack it" in " ".join(split.notices)


def test_bad_zips_are_explained(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(5000))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:40])
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(DietError, match="unpacks to more than"):
        find_files([tmp_path / "a.zip"])
    with pytest.raises(DietError, match="not a complete zip"):
        find_files([tmp_path / "cut.zip"])


@pytest.mark.parametrize("wrapper", ["", "pets/", "pets/train/"])
def test_class_folders_become_a_dataset(birds, tmp_path, wrapper):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, path in zip(["Great_Dane/1", "pug/1", "pug/old/2"], birds, strict=False):
            archive.write(path, wrapper + name)
    task = Task.from_folders(tmp_path / "a.zip", "PUG")
    assert (task.retain, len(*task.concepts.values())) == (("Great Dane",), 2)
    with pytest.raises(DietError, match="closest names are: pug"):
        Task.from_folders(tmp_path / "a.zip", "pog")
