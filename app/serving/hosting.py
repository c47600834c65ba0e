"""The server's configuration, read from the environment: who can reach it, with what limits."""

import ipaddress
import os
import secrets
from dataclasses import dataclass, field, replace
from itertools import chain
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
    """A server's configuration. A public one takes smaller uploads, and only its own `models`."""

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

    def settings(self, values: dict[str, Any]) -> Settings:
        """Check settings that come from a visitor. All such settings pass through here."""
        settings = Settings(**{"model": self.models[0]} | values)
        # A finished run names a model's folder by its absolute path.
        offered = chain(self.models, map(canonical_name, self.models))
        if self.is_public and settings.model not in offered:
            raise DietError(f"This server offers only these models: {', '.join(self.models)}.")
        return settings

    def admits(self, _name: str, password: str) -> bool:
        """Return whether a login has the right password, with any name."""
        return secrets.compare_digest(password.encode(), self.password.encode())


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _switch(name: str) -> bool | None:
    value = _variable(name).lower()
    if value and value not in _YES + _NO:
        raise DietError(f"{name} is {value!r}. Set it to 1 or 0.")
    return value in _YES if value else None


def _is_public(host: str | None) -> bool:
    if (is_public := _switch("DIET_PUBLIC")) is not None:
        return is_public
    if _variable("SPACE_ID") or _variable("GRADIO_SHARE").lower() in _YES:
        return True
    return not is_loopback(host or "localhost")


def _is_proxied(request: HTTPConnection) -> bool:
    """Return whether a request has a proxy's headers, or names a host that is not loopback."""
    headers = request.headers
    urls = (f"//{headers.get('host', '')}", headers.get("origin"), headers.get("referer"))
    return (
        any(name.lower().startswith(_PROXY_HEADERS) for name in headers)
        or not all(is_loopback(urlsplit(url).hostname or "") for url in urls if url)
        or request.scope["http_version"] == "1.0"  # the only sign of an unconfigured nginx
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
