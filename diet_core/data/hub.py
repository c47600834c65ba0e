"""Download the DIET paper's four photo sets from the Hugging Face Hub, as a folder per class."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import huggingface_hub
import pyarrow
import pyarrow.parquet
from tqdm import tqdm

from diet_core.data.archives import parquet_columns, parquet_pictures
from diet_core.data.dataset import BREEDS, BREEDS_CREDIT, Dataset, breeds_dataset, class_folders
from diet_core.data.limits import MEGABYTE
from diet_core.utils.atomic_files import atomic_folder
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.paths import cache_folder
from diet_core.utils.progress import Progress, Work


@dataclass(frozen=True)
class HubDataset:
    """A photo set on the Hub: which files to fetch, and on what terms."""

    title: str
    repository: str
    files: tuple[str, ...]  # glob patterns
    megabytes: int
    licence: str
    template: str

    @property
    def folder(self) -> Path:
        return cache_folder() / "collections" / self.repository.replace("/", "--")

    @property
    def is_fetched(self) -> bool:
        return os.access(self.folder, os.R_OK)

    @property
    def terms(self) -> str:
        return f"{self.title}: about {self.megabytes:,} MB from {self.repository}. {self.licence}"


HUB_DATASETS = {
    "pets": HubDataset(
        "Oxford-IIIT Pet",
        "timm/oxford-iiit-pet",
        ("data/test-*.parquet",),
        413,
        "Licence: CC BY-SA 4.0.",
        "a photo of a {}, a type of pet.",
    ),
    "flowers": HubDataset(
        "Oxford Flowers 102",
        "dpdl-benchmark/oxford_flowers102",
        ("data/train-*.parquet", "data/validation-*.parquet"),
        834,
        "No licence is stated.",
        "a photo of a {}, a type of flower.",
    ),
    "food": HubDataset(
        "Food-101",
        "ethz/food101",
        ("data/validation-*.parquet",),
        1300,
        "Licence: research use only.",
        "a photo of {}, a type of food.",
    ),
    "cars": HubDataset(
        "Stanford Cars",
        "tanganke/stanford_cars",
        ("data/train-*.parquet",),
        1000,
        "Its makers offer it for research use.",
        "a photo of a {}.",
    ),
}


def fetch(hub_dataset: HubDataset) -> Work[Dataset]:
    """Download and unpack the set, unless that has been done."""
    if not hub_dataset.is_fetched:
        tables = yield from _download(hub_dataset)
        yield from unpack(tables, hub_dataset.folder)
    return open_fetched(hub_dataset)


def collection(name: str) -> tuple[str, Work[Dataset]]:
    """Return a named collection's terms of use, and the work that opens or downloads it."""

    def opened() -> Work[Dataset]:
        return breeds_dataset() if name == BREEDS else (yield from fetch(HUB_DATASETS[name]))

    if name not in (BREEDS, *HUB_DATASETS):
        raise DietError(
            f"There is no collection {name}. Choose from {BREEDS}, {', '.join(HUB_DATASETS)}."
        )
    return BREEDS_CREDIT if name == BREEDS else HUB_DATASETS[name].terms, opened()


def open_fetched(hub_dataset: HubDataset) -> Dataset:
    classes = {unquote(name): files for name, files in class_folders(hub_dataset.folder).items()}
    return Dataset(classes, hub_dataset.template, (str(hub_dataset.folder),))


def unpack(tables: Sequence[Path], folder: Path) -> Iterator[Progress]:
    """Write the `image` column of Parquet files into a folder for each `label`."""
    try:
        total = sum(pyarrow.parquet.read_metadata(table).num_rows for table in tables)
        _require_names(tables[0])
        rows = (row for table in tables for row in parquet_pictures(table))
        with atomic_folder(folder) as draft:
            for done, (label, picture) in enumerate(rows):
                if done % 64 == 0:
                    yield Progress("Unpacking pictures", done, total)
                (draft / _folder_name(label)).mkdir(exist_ok=True)
                (draft / _folder_name(label) / f"{done:06}.jpg").write_bytes(picture)
    except (IndexError, TypeError, ValueError, pyarrow.ArrowException) as error:
        cause = first_line(error)
        raise DietError(f"The data set is not a table of images and labels ({cause}).") from error


def _require_names(table: Path | IO[bytes]) -> None:
    _, _, names = parquet_columns(pyarrow.parquet.read_schema(table))
    if all(name.isdigit() for name in names):
        raise DietError(
            "This data set numbers its classes and does not name them, and DIET needs names. "
            "Use a copy with one named folder per class."
        )


def _folder_name(name: str) -> str:
    """Return a folder name that Windows accepts, even for "Ram C/V" or "pink-yellow dahlia?"."""
    plain = name.replace("/", "-").replace("\\", "-").strip(". ")
    return re.sub('[%?*:"<>|]', lambda refused: quote(refused[0]), plain)


def _download(hub_dataset: HubDataset) -> Work[list[Path]]:
    received = 0

    class ByteCounter(tqdm):
        """A progress bar that only counts, since the Hub's client reports bytes in no other way."""

        def __init__(self, *_: Any, **__: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            nonlocal received
            received += int(n or 0)

        def update_transfer(self, n: float | None = 1) -> None:
            """Ignore the Xet backend's second count of bytes, which would go to `update` too."""

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            """Ignore that count's speed."""

        set_postfix_str = set_transfer_postfix_str

    pool = ThreadPoolExecutor(1)
    future = pool.submit(_download_tables, hub_dataset.repository, hub_dataset.files, ByteCounter)
    pool.shutdown(wait=False)
    while not wait([future], timeout=0.2).done:
        megabytes = min(received // MEGABYTE, hub_dataset.megabytes)
        yield Progress(f"Downloading {hub_dataset.title} (MB)", megabytes, hub_dataset.megabytes)
    if (error := future.exception()) and not isinstance(error, DietError):
        raise DietError(
            f"{hub_dataset.title} could not be downloaded. Check the internet connection, or use "
            f"the built-in collection or your own pictures. ({first_line(error)})"
        ) from error
    return future.result()


def _download_tables(repository: str, patterns: Sequence[str], bar: type[tqdm]) -> list[Path]:
    listed = huggingface_hub.list_repo_files(repository, repo_type="dataset")
    names = [name for name in listed if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        raise FileNotFoundError(f"it has no {patterns[0]}")
    # A Parquet file's footer has the labels, so a set without names can be refused at once.
    address = f"datasets/{repository}/{names[0]}"
    with suppress(OSError), huggingface_hub.HfFileSystem().open(address) as remote:
        _require_names(remote)
    return [
        Path(huggingface_hub.hf_hub_download(repository, name, repo_type="dataset", tqdm_class=bar))
        for name in sorted(names)
    ]
