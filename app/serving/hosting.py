"""Whom this server serves, and what they may ask of it. It is read from the environment."""

import ipaddress
import os
import secrets
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection

from diet_core.data.limits import MEGABYTE
from diet_core.models.loading import canonical_name
from diet_core.records.model_names import DEFAULT_MODEL, LISTED_MODELS, offered_models
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError

UPLOAD_BYTES = 2_000 * MEGABYTE
PUBLIC_UPLOAD_BYTES = 200 * MEGABYTE
UPLOADED_FILES = 10_000

_YES = ("1", "true", "yes")
_NO = ("0", "false", "no")
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")


@dataclass(frozen=True)
class Hosting:
    """A server's audience, models and password."""

    is_public: bool = False
    models: tuple[str, ...] = tuple(LISTED_MODELS)  # the page opens on the first
    password: str = field(default="", repr=False)
    is_zero_gpu: bool = False
    trusts_proxies: bool = False
    has_room: bool = False
    host: str | None = None  # to listen on. None leaves it to Gradio

    @classmethod
    def from_environment(cls) -> "Hosting":
        has_room = bool(_switch("DIET_ROOM"))
        # A room is there to be joined, so it listens on the network unless it is told otherwise.
        host = _variable("GRADIO_SERVER_NAME") or ("0.0.0.0" if has_room else None)
        is_public = _is_public(host)
        return cls(
            is_public,
            offered_models() or ((DEFAULT_MODEL,) if is_public else tuple(LISTED_MODELS)),
            os.environ.get("DIET_PASSWORD", ""),
            _variable("SPACES_ZERO_GPU").lower() in _YES,
            _switch("DIET_PUBLIC") is False,
            has_room,
            host,
        )

    def for_request(self, request: HTTPConnection | None) -> "Hosting":
        """Return the public limits for a request that came through a proxy or a tunnel."""
        if self.is_public or self.trusts_proxies or not request or not _is_proxied(request):
            return self
        return replace(self, is_public=True, models=offered_models() or self.models[:1])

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


def _switch(name: str) -> bool | None:
    said = _variable(name).lower()
    if said and said not in _YES + _NO:
        raise DietError(f"{name} is {said!r}. Set it to 1 or 0.")
    return said in _YES if said else None


def _is_public(host: str | None) -> bool:
    if (said := _switch("DIET_PUBLIC")) is not None:
        return said
    if _variable("SPACE_ID") or _variable("GRADIO_SHARE").lower() in _YES:
        return True
    return not is_loopback(host or "localhost")


def _is_proxied(request: HTTPConnection) -> bool:
    """Return whether a proxy says so, or the visitor knows this server by another name."""
    headers = request.headers
    addresses = (f"//{headers.get('host', '')}", headers.get("origin"), headers.get("referer"))
    return (
        any(name.lower().startswith(_PROXY_HEADERS) for name in headers)
        or not all(is_loopback(urlsplit(each).hostname or "") for each in addresses if each)
        or request.scope["http_version"] == "1.0"  # all that a bare nginx gives away
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
