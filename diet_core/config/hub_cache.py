"""The files of models that have been downloaded from the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError


def cached_hub_file(repository: str, file: str) -> Path | None:
    """Return where a file of a model from the Hub lies, if it has been downloaded."""
    try:
        path = try_to_load_from_cache(repository, file)
    except HFValidationError:  # the name is a folder's
        return None
    return Path(path) if isinstance(path, str) else None


@contextmanager
def hub_offline() -> Iterator[None]:
    """Use downloaded files alone, for a library that has no option for that."""
    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def hub_revision(repository: str, file: str) -> str | None:
    """Return the commit from which a model's file was downloaded."""
    path = cached_hub_file(repository, file)
    return path.parent.name if path else None
