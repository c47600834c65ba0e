"""Whom this server serves, and what they may ask of it. It is read from the environment."""

import ipaddress
import os
import secrets
from dataclasses import dataclass, field
from typing import Any

from diet_core.backbones.loading import canonical_name
from diet_core.data import limits
from diet_core.deploy.machine import named_models
from diet_core.errors import DietError
from diet_core.runs.settings import DEFAULT_MODEL, LISTED_MODELS, Settings

_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


@dataclass(frozen=True)
class Hosting:
    is_public: bool = False
    models: tuple[str, ...] = LISTED_MODELS  # the page opens on the first
    password: str = field(default="", repr=False)
    is_zero_gpu: bool = False

    @classmethod
    def from_environment(cls) -> "Hosting":
        is_public = _is_public()
        return cls(
            is_public,
            named_models() or ((DEFAULT_MODEL,) if is_public else LISTED_MODELS),
            os.environ.get("DIET_PASSWORD", ""),
            _variable("SPACES_ZERO_GPU").lower() in _YES,
        )

    @property
    def upload_bytes(self) -> int:
        return limits.PUBLIC_UPLOAD_BYTES if self.is_public else limits.ZIP_BYTES

    def settings(self, given: dict[str, Any]) -> Settings:
        """Every setting that comes from a visitor passes through here."""
        settings = Settings(**{"model": self.models[0]} | given)
        # A finished run names a model's folder by its absolute path.
        if self.is_public and settings.model not in (
            *self.models,
            *map(canonical_name, self.models),
        ):
            raise DietError(f"This server offers only these models: {', '.join(self.models)}.")
        return settings

    def admits(self, _name: str, password: str) -> bool:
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
