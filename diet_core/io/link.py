"""Links that carry settings. They are a saved format, which docs/reference.md describes.

Everything comes after the #, which a browser does not send, so no server log holds a user's names.
"""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, urlencode

from diet_core.io.migration import LESSONS_BY_OLD_NUMBER, remark_on_link
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError

LINK_VERSION = 3


@dataclass(frozen=True)
class Link:
    settings: dict[str, Any] = field(default_factory=dict)  # not checked yet
    source: str | None = None  # where the pictures come from, as a key of the page's sources
    concepts: tuple[str, ...] = ()
    keep: str | None = None
    lesson: str | None = None  # its name
    version: int = LINK_VERSION
    chosen: tuple[str, ...] = ()  # the digests of shots that were clicked
    tab: str | None = None

    @classmethod
    def parse(cls, fragment: str) -> "Link":
        """Read the part of an address from its #."""
        parameters = parse_qs(fragment.removeprefix("#"))
        concepts = tuple(parameters.pop("concept", ()))
        chosen = tuple(parameters.pop("chosen", ()))
        settings = {key: values[-1] for key, values in parameters.items()}
        version = settings.pop("v", "1")
        if version not in map(str, range(1, LINK_VERSION + 1)):
            raise DietError("It was made by a newer DIET Lab.")
        keys = ("pictures", "keep", "lesson", "tab")
        source, keep, lesson, tab = (settings.pop(key, None) for key in keys)
        lesson = LESSONS_BY_OLD_NUMBER.get(lesson or "", lesson)
        return cls(settings, source, concepts, keep, lesson, int(version), chosen, tab)

    @property
    def fills_the_form(self) -> bool:
        return bool(self.settings or self.concepts or self.source or self.keep)

    @property
    def remark(self) -> str:
        """What to tell whoever opens it, if it no longer gives the run that it was made for."""
        return remark_on_link(self.version, self.settings.get("method"))

    def __str__(self) -> str:
        parts = {
            "v": self.version,
            "lesson": self.lesson,
            "pictures": self.source,
            "concept": self.concepts,
            **self.settings,
            "keep": self.keep,
            "chosen": self.chosen,
        }
        present = {key: value for key, value in parts.items() if value is not None}
        return "#" + urlencode(present, doseq=True)


def link_settings(settings: Settings, default_model: str) -> dict[str, Any]:
    """Return every setting that the method uses, so that new defaults do not change a link."""
    values = settings.used()
    if settings.model == default_model:
        del values["model"]
    return values
