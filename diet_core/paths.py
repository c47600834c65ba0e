"""Where the package's own files and its caches live."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from diet_core.errors import DietError

ROOT = Path(__file__).resolve().parent.parent
# A wheel installs the checkout's app/ and assets/ as diet_app/ and diet_assets/.
IS_INSTALLED = (ROOT / "diet_assets").is_dir()
APP = ROOT / ("diet_app" if IS_INSTALLED else "app")
ASSETS = ROOT / ("diet_assets" if IS_INSTALLED else "assets")


def cache_folder() -> Path:
    return Path(os.environ.get("DIET_CACHE") or user_cache_path("diet-lab"))


def require_vacant(folder: Path) -> None:
    """Refuse a place that holds something already, or that cannot become a folder."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DietError(f"{folder} already exists and is left as it is. Choose a new folder.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise DietError(f"Cannot write {folder}: {parent} is not a writable folder.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft that becomes `folder` in one step, or vanishes if writing it fails."""
    require_vacant(folder)
    target = folder.resolve()
    draft = target.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.mkdir(parents=True)
        yield draft
        # Both calls fail on a folder that someone else has filled in the meantime.
        if target.exists():
            target.rmdir()
        draft.rename(target)
    except OSError as error:
        raise DietError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def replace_text(path: Path, text: str) -> None:
    """Whoever reads the file, and whenever this is interrupted, it is whole."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
