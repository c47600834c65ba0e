import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from diet_core import DietError, Task, embed, unlearn
from diet_core.data import images, limits
from diet_core.data.files import ImageFile, find_files
from diet_core.data.images import decode_image, open_image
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
    opened = [Image.open(path) for path in birds[:4]]
    run = unlearn(Task.from_pictures(opened, "bird", "flag"), quick())
    assert run.metadata.count("shot") == 4
    assert np.array_equal(embed(run, [opened[0], birds[1]]), embed(run, birds[:2]))
    assert embed(run, opened[0]).shape[0] == 1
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


def encoded(image, kind="PNG", orientation=1, **options):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image.save(buffer, kind, exif=exif, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("shape", [(50, 71), (71, 50), (20, 71)])
def test_strips_give_the_pixels_of_the_whole(monkeypatch, orientation, shape):
    monkeypatch.setattr(images, "_WORKING_SIDE", 16)
    monkeypatch.setattr(images, "_STRIP_PIXELS", 300)
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    content = encoded(Image.fromarray(noise), orientation=orientation)
    whole = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).reduce(min(shape) // 16)
    assert difference(decode_image(content, "a.png"), whole) == 0


def test_the_background_and_the_white_level_are_those_of_the_whole_picture(monkeypatch):
    monkeypatch.setattr(images, "_STRIP_PIXELS", 8)
    drawing, deep = Image.new("RGBA", (8, 8)), Image.new("F", (8, 8), 1)
    drawing.putpixel((0, 0), (255, 255, 255, 255))
    assert decode_image(encoded(drawing), "a.png").getpixel((4, 4)) == (0, 0, 0)
    drawing.putpixel((7, 7), (0, 0, 0, 255))
    assert decode_image(encoded(drawing), "a.png").getpixel((1, 0)) == (255, 255, 255)
    deep.putpixel((7, 7), 255)
    assert decode_image(encoded(deep, "TIFF"), "a.tif").getpixel((0, 0)) == (1, 1, 1)


@pytest.mark.parametrize(
    ("kind", "options", "limit"),
    [
        ("WEBP", {}, 1),
        ("JPEG", {"progressive": True, "subsampling": 0}, 2),
        ("TIFF", {"orientation": 6}, 2),
        ("TIFF", {"compression": "tiff_lzw", "strip_size": 10**9}, 3),
    ],
)
def test_a_format_whose_decoder_needs_more_has_a_lower_limit(monkeypatch, kind, options, limit):
    monkeypatch.setattr(images, "_DECODER_BYTES", 30_000_000)
    picture = Image.new("RGB", (2000, 2000))
    assert decode_image(encoded(picture), "a").size == picture.size
    with pytest.raises(DietError, match=f"limit of {limit} megapixels for a file of its kind"):
        decode_image(encoded(picture, kind, **options), "a")


def test_a_very_long_picture_is_reduced_too(monkeypatch):
    monkeypatch.setattr(images, "_MOST_KEPT_PIXELS", 1000)
    assert decode_image(encoded(Image.new("RGB", (400, 10))), "a.png").size == (200, 5)
    with pytest.raises(DietError, match="longer than the limit"):
        decode_image(encoded(Image.new("1", (limits.IMAGE_SIDE + 1, 1))), "a.png")


MEASURE = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from diet_core.data.images import decode_image

def kilobytes(key):
    return int(re.search(key + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

content, before = Path(sys.argv[1]).read_bytes(), kilobytes("VmRSS")
list(ThreadPoolExecutor(2).map(decode_image, [content] * 2, "ab"))
print(kilobytes("VmHWM") - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGBA", "PNG", {"orientation": 6, "compress_level": 1}),
        ("F", "TIFF", {"compression": "packbits"}),
    ],
)
def test_two_pictures_at_the_limit_are_read_in_a_gigabyte(tmp_path, mode, kind, options):
    picture = Image.new(mode, (12_200, 12_200))
    (tmp_path / "a").write_bytes(encoded(picture, kind, **options))
    picture.close()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, tmp_path / "a"])
    assert 1024 * int(peak) < 10**9
