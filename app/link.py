"""Links that carry settings. They are a saved format, which docs/formats.md describes.

All of it stands after the #, which a browser never sends on, so no log holds anyone's names.
"""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, urlencode

from diet_core.errors import DietError
from diet_core.runs.settings import Settings

LINK_VERSION = 1


@dataclass(frozen=True)
class Link:
    settings: dict[str, Any] = field(default_factory=dict)  # not checked yet
    pictures: str | None = None  # a key of the page's sources
    concepts: tuple[str, ...] = ()
    keep: str | None = None
    lesson: str | None = None  # its number

    @classmethod
    def parse(cls, fragment: str) -> "Link":
        listed = parse_qs(fragment.removeprefix("#"))
        concepts = tuple(listed.pop("concept", ()))
        given = {key: values[-1] for key, values in listed.items()}
        if given.pop("v", "1") != str(LINK_VERSION):
            raise DietError("It was made by a newer DIET Lab.")
        pictures, keep, lesson = (given.pop(key, None) for key in ("pictures", "keep", "lesson"))
        return cls(given, pictures, concepts, keep, lesson)

    def __str__(self) -> str:
        parts: dict[str, Any] = {
            "v": LINK_VERSION,
            "lesson": self.lesson,
            "pictures": self.pictures,
        }
        parts |= {"concept": self.concepts, **self.settings, "keep": self.keep}
        return "#" + urlencode({k: v for k, v in parts.items() if v is not None}, doseq=True)


def carried_settings(settings: Settings, default_model: str) -> dict[str, Any]:
    """All that the method reads, so that a later change of a default leaves the link as it was."""
    values = settings.model_dump() | {"learning_rate": settings.starting_rate}
    if settings.model == default_model:
        del values["model"]
    return {name: value for name, value in values.items() if settings.entry.uses(name)}
