"""Whom this server serves, and what they may ask of it. It is read from the environment."""

import ipaddress
import os
import secrets
from dataclasses import dataclass, field
from typing import Any

from diet_core.config.model_names import DEFAULT_MODEL, LISTED_MODELS, offered_models
from diet_core.config.settings import Settings
from diet_core.data.limits import MEGABYTE
from diet_core.errors import DietError
from diet_core.models.loading import canonical_name

UPLOAD_BYTES = 2_000 * MEGABYTE
PUBLIC_UPLOAD_BYTES = 200 * MEGABYTE
UPLOADED_FILES = 10_000

_YES = ("1", "true", "yes")
_NO = ("0", "false", "no")


@dataclass(frozen=True)
class Hosting:
    """A server's audience, models and password."""

    is_public: bool = False
    models: tuple[str, ...] = tuple(LISTED_MODELS)  # the page opens on the first
    password: str = field(default="", repr=False)
    is_zero_gpu: bool = False

    @classmethod
    def from_environment(cls) -> "Hosting":
        is_public = _is_public()
        return cls(
            is_public,
            offered_models() or ((DEFAULT_MODEL,) if is_public else tuple(LISTED_MODELS)),
            os.environ.get("DIET_PASSWORD", ""),
            _variable("SPACES_ZERO_GPU").lower() in _YES,
        )

    @property
    def upload_bytes(self) -> int:
        return PUBLIC_UPLOAD_BYTES if self.is_public else UPLOAD_BYTES

    def settings(self, given: dict[str, Any]) -> Settings:
        """Check settings that come from a visitor. All such settings pass through here."""
        settings = Settings(**{"model": self.models[0]} | given)
        # A finished run names a model's folder by its absolute path.
        if self.is_public and settings.model not in (
            *self.models,
            *map(canonical_name, self.models),
        ):
            raise DietError(f"This server offers only these models: {', '.join(self.models)}.")
        return settings

    def admits(self, _name: str, password: str) -> bool:
        """Return whether a login has the right password, with any name."""
        return secrets.compare_digest(password.encode(), self.password.encode())


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_public() -> bool:
    if said := _variable("DIET_PUBLIC").lower():
        if said not in _YES + _NO:
            raise DietError(f"DIET_PUBLIC is {said!r}. Set it to 1 or 0.")
        return said in _YES
    if _variable("SPACE_ID") or _variable("GRADIO_SHARE").lower() in _YES:
        return True
    host = _variable("GRADIO_SERVER_NAME").strip("[]") or "localhost"
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host != "localhost"
