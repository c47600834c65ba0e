"""The error and the warning that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_OUT_OF_MEMORY_SIGNS = ("out of memory", "can't allocate memory", "not enough memory")


class DietError(Exception):
    """A problem whose message names the cause and the way out, in plain words."""


class DietWarning(UserWarning):
    """A doubt about a result, in plain words."""


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, which is all that a message has room for."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn an allocator's failure into a DietError."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Torch raises a bare RuntimeError for the CPU and MPS allocators.
        wording = str(error).lower()
        if isinstance(error, MemoryError) or any(sign in wording for sign in _OUT_OF_MEMORY_SIGNS):
            raise DietError(
                "The machine ran out of memory. Use depth 'readout', fewer shots, "
                "or a smaller model."
            ) from error
        raise


def require_type(value: object, expected: type, example: str) -> None:
    """Refuse an argument of a public function that has another type."""
    if not isinstance(value, expected):
        actual = type(value).__name__
        raise DietError(f"A {expected.__name__} is needed, such as {example}, and not a {actual}.")


def as_text_list(texts: str | Iterable[str]) -> list[str]:
    """Return an argument that takes one text or several as a list, and refuse anything else."""
    listed = [texts] if isinstance(texts, str) else list(texts)
    for text in listed:
        require_type(text, str, '"bird" or "shots=4"')
    return listed
