"""This server's class: who is present, how its register changes, and how students join."""

import hashlib
import ipaddress
import logging
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import urlsplit

import psutil
import segno

from diet_core.utils.errors import DietError

from ..serving.caches import SWEEP_SECONDS
from ..serving.hosting import is_loopback
from ..serving.jobs import LEASE_SECONDS
from ..serving.lab import Visitor
from .register import KEPT_SECONDS, Register, RegisterFile, Student

_MOST_STUDENTS = 1000
_NOT_SAVED = (
    "The class has not changed, because the server could not save it. Its disk may be full."
)
# Bridges of containers and virtual machines, which no phone can reach.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "bridge", "vethernet")


def member_of(visitor: Visitor) -> str:
    """Return the visitor's key in the register, or "". All tabs of a browser are one member."""
    sent = visitor.headers.get("x-diet-member", "")
    # Hashed, since the id itself would let a reader of the file act in a student's name.
    return hashlib.sha256(sent.encode()).hexdigest() if re.fullmatch("[0-9a-f]{32}", sent) else ""


class Room:
    """A live class, which goes on from where an earlier server left it.

    A change replaces `register` with a changed copy, so reading it needs no lock.
    """

    def __init__(self) -> None:
        self._file = RegisterFile()
        self.register = self._file.read()
        self._changing = threading.Lock()
        self._presence = threading.Lock()  # for `_last_seen`
        self._last_seen: dict[str, float] = {}
        self._is_closed = threading.Event()
        self.key = self.register.key
        # Counts changes. It starts from the clock, so pages never confuse it across a restart.
        self.edition = time.time_ns()
        self._is_saved = True
        self.sweep(time.time())
        threading.Thread(target=self._sweep_until_closed, name="diet-room", daemon=True).start()

    def is_instructor(self, visitor: Visitor) -> bool:
        sent = visitor.headers.get("x-diet-key", "")
        return secrets.compare_digest(sent.encode(), self.key.encode())

    def mark_present(self, visitor: Visitor) -> None:
        """Note that a student's page is open."""
        if (member := member_of(visitor)) and not self.is_instructor(visitor):
            with self._presence:
                self._last_seen[member] = time.time()

    @property
    def present(self) -> int:
        with self._presence:
            return sum(time.time() - seen < LEASE_SECONDS for seen in self._last_seen.values())

    @contextmanager
    def changing(self, may_refuse: bool = True) -> Iterator[Register]:
        """Yield a copy of the register, which takes its place once it is on disk.

        Without `may_refuse` it does so even if the disk is full, and a later sweep saves it.
        """
        with self._changing:
            draft = self.register.model_copy(deep=True)
            yield draft
            draft.changed = time.time()
            self._replace(draft, may_refuse)

    @contextmanager
    def as_student(self, visitor: Visitor) -> Iterator[tuple[Register, Student]]:
        """Like `changing`, with the visitor's student. A new one is enrolled on success."""
        if not (member := member_of(visitor)):
            raise DietError("This page has not joined the class. Reload it.")
        with self.changing() as register:
            student = register.students.get(member)
            if student is None and len(register.students) >= _MOST_STUDENTS:
                raise DietError(f"The class is full, with {_MOST_STUDENTS:,} students.")
            student = student or Student(number=register.students_so_far + 1)
            yield register, student
            student.changed = time.time()
            register.students[member] = student
            register.students_so_far = max(register.students_so_far, student.number)

    def end(self) -> None:
        """Delete the class. The key goes on working, for the next one."""
        with self._changing:
            self._replace(Register(key=self.key))

    def sweep(self, now: float) -> None:
        """Forget each student a day after their last change, and then the class itself."""
        with self._presence:
            seen = self._last_seen.items()
            self._last_seen = {member: at for member, at in seen if now - at < LEASE_SECONDS}
        with self._changing:
            draft = self.register.model_copy(deep=True)
            for member, student in self.register.students.items():
                if now - student.changed > KEPT_SECONDS:
                    draft.forget(member)
            if draft.changed and now - draft.changed > KEPT_SECONDS:
                draft = Register(key=self.key)
            if draft != self.register or not self._is_saved:
                self._replace(draft, may_refuse=False)

    def close(self) -> None:
        """Leave the class on disk, for the next server."""
        self._is_closed.set()
        self._file.release()

    def _replace(self, register: Register, may_refuse: bool = True) -> None:
        try:
            self._file.write(register)
            self._is_saved = True
        except (DietError, OSError) as error:
            logging.getLogger(__name__).error("The class was not saved: %s", error)
            if may_refuse:
                raise DietError(_NOT_SAVED) from error
            self._is_saved = False
        self.register = register
        self.edition += 1  # last, so that no page keeps an older board under the new edition

    def _sweep_until_closed(self) -> None:
        while not self._is_closed.wait(SWEEP_SECONDS):
            self.sweep(time.time())


def join_addresses(instructor: Visitor) -> list[str]:
    """Return the address that the instructor opened or, if it is local, the network addresses."""
    opened = urlsplit(instructor.headers.get("referer") or f"http://{instructor.headers['host']}/")
    url = opened._replace(query="", fragment="")
    if not is_local(url.geturl()) or is_loopback(instructor.hosting.host or "localhost"):
        return [url.geturl()]
    port = f":{opened.port}" if opened.port else ""
    return [url._replace(netloc=host + port).geturl() for host in _hosts()] or [url.geturl()]


def is_local(address: str) -> bool:
    return is_loopback(urlsplit(address).hostname or "")


@lru_cache(8)
def qr_code(address: str) -> str:
    """Return a data URL. It is dark on white in either theme, as some cameras read no other."""
    return segno.make_qr(address).svg_data_uri(border=3, light="white", omitsize=True)


def _hosts() -> list[str]:
    """Return this machine's IPv4 addresses, with those of virtual interfaces last."""
    connected = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    interfaces = psutil.net_if_addrs()
    hosts = [
        ipaddress.ip_address(entry.address)
        for name in sorted(interfaces, key=lambda name: name.lower().startswith(_VIRTUAL))
        for entry in interfaces[name]
        if name in connected and entry.family == socket.AF_INET
    ]
    return [str(host) for host in hosts if not (host.is_loopback or host.is_link_local)]
