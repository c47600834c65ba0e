"""Locks for a process that may fork, as a server on ZeroGPU does."""

import os
import threading


def fork_safe_lock() -> "threading.Lock":
    """Return a lock that a fork waits for, so that no worker inherits it held."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
