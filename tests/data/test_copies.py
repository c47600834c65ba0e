"""A picture counts once, in whatever size or form it is there again."""

import io
import shutil
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from diet_core import Task
from diet_core.data.dataset import breeds_dataset, built_in_dataset, outside_dataset
from diet_core.data.files import ImageFile
from diet_core.data.images import open_image
from diet_core.data.reader import ImageReader
from diet_core.data.split import split_task, training_images

PUGS = [file.path for file in breeds_dataset().images_of("pug")[:6]]


def save_copies(path, folder):
    image = Image.open(path).convert("RGB")
    folder.mkdir(parents=True, exist_ok=True)
    ImageOps.contain(image, (120, 120)).save(folder / f"small {path.stem}.jpg")
    ImageOps.fit(image, (100, 100)).save(folder / f"square {path.stem}.jpg")
    image.save(folder / f"poor {path.stem}.jpg", quality=15)


@pytest.mark.parametrize("seed", [0, 1])
def test_only_the_originals_are_shots_or_test_pictures(tmp_path, seed):
    for path in PUGS:
        save_copies(path, tmp_path / "pug" / "previews")
        save_copies(path, tmp_path / "beagle")
        shutil.copy(path, tmp_path / "pug")
    task = Task.from_folders(tmp_path, "pug")
    split = split_task(task, shots=3, per_class=4, seed=seed)
    assert sorted(image.path.name for _, image in split.shots + split.heldout) == [
        p.name for p in PUGS
    ]
    assert split.retained == training_images(task, split) == []


def test_different_pictures_are_no_copies():
    datasets = (breeds_dataset(), built_in_dataset(), outside_dataset())
    files = [file for dataset in datasets for group in dataset.classes.values() for file in group]
    assert len(ImageReader().read_all(files)) == len(files)


def dng_of(image):
    """A camera's layout: a small grey preview first, and the sensor's mosaic below it."""
    rgb = (np.asarray(image) / 255) ** 2.2
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    sensor, preview = (mosaic * 65535).astype("<u2").tobytes(), bytes([128]) * 64

    def directory(tags):
        entries = (
            struct.pack("<HHI4s", tag, 1, 4, value) if isinstance(value, bytes)
            else struct.pack("<HHIHH", tag, 3, 2, *value) if isinstance(value, tuple)
            else struct.pack("<HHII", tag, 4, 1, value)
            for tag, value in sorted(tags.items())
        )  # fmt: skip
        return (struct.pack("<H", len(tags)) + b"".join(entries)).ljust(256, b"\0")

    first = {254: 1, 256: 8, 257: 8, 258: 8, 259: 1, 262: 1, 273: 520, 277: 1, 278: 8, 279: 64}
    first |= {330: 264, 50706: bytes([1, 4, 0, 0])}
    second = {254: 0, 256: image.width, 257: image.height, 258: 16, 259: 1, 262: 32803, 273: 584}
    second |= {
        277: 1,
        278: image.height,
        279: len(sensor),
        33421: (2, 2),
        33422: bytes([0, 1, 1, 2]),
    }
    return b"II*\0\x08\0\0\0" + directory(first) + directory(second) + preview + sensor


def test_a_raw_file_gives_its_picture_and_is_a_copy_of_its_jpeg(tmp_path):
    photo = Image.open(PUGS[0]).convert("RGB").resize((256, 192))
    (tmp_path / "a.DNG").write_bytes(content := dng_of(photo))
    assert Image.open(io.BytesIO(content)).size == (8, 8)
    developed = open_image(ImageFile("a.DNG", tmp_path / "a.DNG"))
    pixels = [np.ravel(image.convert("L")) for image in (developed, photo.reduce(2))]
    assert np.corrcoef(pixels)[0, 1] > 0.95
    photo.save(tmp_path / "a.jpg")
    task = Task.from_pictures(tmp_path, "pug", "cat")
    assert [image.path.name for image in ImageReader().read(task.files)] == ["a.jpg"]
