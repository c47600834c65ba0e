"""Measure how much memory a server takes."""

import threading
import time
from contextlib import suppress

import psutil


def resident_gigabytes(pid: int) -> float:
    """Return the memory of a process and its children together."""
    process = psutil.Process(pid)
    family = [process, *process.children(recursive=True)]
    return sum(member.memory_info().rss for member in family) / 1e9


class PeakMemory:
    """A process's highest memory, sampled five times a second."""

    def __init__(self, pid: int) -> None:
        self.gigabytes = 0.0
        threading.Thread(target=self._watch, args=[pid], daemon=True).start()

    def _watch(self, pid: int) -> None:
        while psutil.pid_exists(pid):
            with suppress(psutil.Error):
                self.gigabytes = max(self.gigabytes, resident_gigabytes(pid))
            time.sleep(0.2)
