"""Guard what `--out FILE` would overwrite."""

from pathlib import Path

from diet_core.errors import DietError


def require_writable_place(file: Path) -> None:
    if file.is_dir() or not file.resolve().parent.is_dir():
        raise DietError(f"Cannot write {file}. Name a file in a folder that exists.")


def require_replaceable(file: Path, signature: bytes, kind: str) -> None:
    """Refuse an existing file, unless it is an earlier output, which starts with `signature`."""
    require_writable_place(file)
    if not file.is_file():
        return
    with file.open("rb") as existing:
        start = existing.read(2 * len(signature)).replace(b"\r\n", b"\n")
    if start and not start.startswith(signature):
        raise DietError(
            f"{file} is not {kind}, and is left as it is. Choose another name for --out."
        )
