"""Where the package's own files and its caches live."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parent
# A wheel installs the checkout's app/ and assets/ as diet_app/ and diet_assets/.
IS_INSTALLED = (ROOT / "diet_assets").is_dir()
APP = ROOT / ("diet_app" if IS_INSTALLED else "app")
ASSETS = ROOT / ("diet_assets" if IS_INSTALLED else "assets")


def cache_folder() -> Path:
    """Return the folder for features, photo sets and UMAP's compiled code."""
    return Path(os.environ.get("DIET_CACHE") or user_cache_path("diet-lab"))


def modules_called(name: str) -> list[str]:
    """Return every subpackage's module of this name, such as `diet_core.bench.commands`.

    That is how the core finds the applications' commands and checks without naming any.
    """
    return [f"diet_core.{file.parent.name}.{name}" for file in sorted(PACKAGE.glob(f"*/{name}.py"))]
