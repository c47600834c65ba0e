"""Start the app and Chromium, for benchmarks and for tests."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
from playwright.sync_api import Browser, sync_playwright

from diet_core.utils.paths import ROOT

READY = "body:has(.diet-main .mark):has(#picker img), main.diet .mark"
QUIET_FLAGS = ["background-networking", "component-update", "sync", "quic"]


@contextmanager
def running_app(
    command: Sequence[str] = (sys.executable, "app.py"),
    folder: Path = ROOT,
    port: int = 0,
    output: Path = Path(os.devnull),
    **environment: str,
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the address and the process, once the page answers."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    environment = os.environ | {"GRADIO_SERVER_PORT": str(port)} | environment
    with (
        output.open("wb") as printed,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=printed) as process,
    ):
        try:
            while not _answers(address):
                if process.poll() is not None:
                    raise RuntimeError("The app ended before its page was up.")
                time.sleep(0.1)
            yield address, process
        finally:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children():
                    child.terminate()
            process.terminate()


def instructors_key(output: Path) -> str:
    """Return the key that a server with a room prints, a moment after its page is up."""
    for _ in range(300):
        if match := re.search(r"/#key=(\S+)\n", output.read_text("utf-8")):
            return match[1]
        time.sleep(0.1)
    raise RuntimeError("The server printed no instructor's address.")


def _answers(address: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(address, timeout=30):
        return True
    return False


class FileServer(ThreadingHTTPServer):
    """A plain file server for a site's parent folder, so that the site lies under a subpath."""

    request_queue_size = 64

    def __init__(self, site: Path) -> None:
        super().__init__(("127.0.0.1", 0), partial(_NotingHandler, directory=site.parent))
        self.site = site
        self.address = f"http://127.0.0.1:{self.server_port}/{quote(site.name)}/"
        self.requests: list[str] = []  # each one's first line
        self.bytes_sent = 0
        self.most_bytes: int | None = None  # of a file, after which its download breaks off
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _NotingHandler(SimpleHTTPRequestHandler):
    server: FileServer

    def log_request(self, *_: object) -> None:
        self.server.requests.append(self.requestline)

    def copyfile(self, source: Any, output: Any) -> None:
        content = source.read(self.server.most_bytes)
        self.server.bytes_sent += len(content)
        with suppress(ConnectionError):
            output.write(content)


@contextmanager
def running_chromium(*further_flags: str) -> Iterator[Browser]:
    """Yield the one on PATH, or else the one from `playwright install chromium`."""
    installed = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    flags = [
        "--no-first-run",
        "--use-fake-device-for-media-stream",
        *(f"--disable-{flag}" for flag in QUIET_FLAGS),
        *further_flags,
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(installed, None), args=flags)
