"""The addresses at which students can join."""

import ipaddress
import socket
from functools import lru_cache
from urllib.parse import urlsplit

import psutil
import segno

from ..serving.hosting import is_loopback
from ..serving.lab import Visitor

# Bridges of containers and virtual machines, which no phone can reach.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "bridge", "vethernet")


def join_addresses(instructor: Visitor) -> list[str]:
    """Return the instructor's own address or, if that is local, the machine's on its networks."""
    page = urlsplit(instructor.headers.get("referer") or f"http://{instructor.headers['host']}/")
    own = page._replace(query="", fragment="")
    is_reachable = not is_loopback(page.hostname or "")
    if is_reachable or is_loopback(instructor.hosting.host or "localhost"):
        return [own.geturl()]
    port = f":{page.port}" if page.port else ""
    return [own._replace(netloc=host + port).geturl() for host in _hosts()] or [own.geturl()]


def is_local(address: str) -> bool:
    return is_loopback(urlsplit(address).hostname or "")


@lru_cache(8)
def qr_code(address: str) -> str:
    """Return a data URL. It is dark on white in either theme, as not every camera reads less."""
    return segno.make_qr(address).svg_data_uri(border=3, light="white", omitsize=True)


def _hosts() -> list[str]:
    is_up = {name for name, each in psutil.net_if_stats().items() if each.isup}
    found = [
        (name.lower().startswith(_VIRTUAL), ipaddress.ip_address(each.address))
        for name, own in psutil.net_if_addrs().items()
        for each in own
        if name in is_up and each.family == socket.AF_INET
    ]
    found.sort(key=lambda each: each[0])
    return [str(host) for _, host in found if not (host.is_loopback or host.is_link_local)]
