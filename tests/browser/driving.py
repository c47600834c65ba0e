"""Start the app and Chromium. The benchmarks use this too."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
READY = "body:has(.diet-main .mark):has(#picker img), main.diet .mark"
QUIET_FLAGS = ["background-networking", "component-update", "sync", "quic"]


@contextmanager
def running_app(command=(sys.executable, "app.py"), folder=ROOT, port=0, **environment):
    """Yields the address and the process, once the page answers."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    environment = os.environ | {"GRADIO_SERVER_PORT": str(port)} | environment
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL
    ) as process:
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


def _answers(address):
    with suppress(OSError), urllib.request.urlopen(address, timeout=30):
        return True
    return False


@contextmanager
def running_chromium():
    """The one on PATH, or else the one from `playwright install chromium`."""
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    flags = [
        "--no-first-run",
        "--use-fake-device-for-media-stream",
        *(f"--disable-{flag}" for flag in QUIET_FLAGS),
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(found, None), args=flags)


@contextmanager
def watched_pages(chromium, address):
    """Opens pages, and fails the test on a script error or a request to another host."""
    contexts = []
    faults = []
    own = (address, "data:", "blob:", "file:")

    def open_page(url=address, ready=READY, **options):
        contexts.append(
            chromium.new_context(**{"viewport": {"width": 1440, "height": 900}} | options)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)  # the cores are shared with other tests
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        page.goto(url)
        page.wait_for_selector(ready)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
