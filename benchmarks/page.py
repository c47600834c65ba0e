"""The page as a first visitor meets it, with the model downloaded and the caches empty."""

import re
import tempfile
import time

from playwright.sync_api import Page, expect

from benchmarks.gauges import PeakMemory
from tests.browser.actions import press, set_number
from tests.browser.driving import READY, running_app, running_chromium


def seconds_to_compute(page: Page) -> float:
    started = time.perf_counter()
    page.get_by_role("button", name="Unlearn", exact=True).click()
    page.wait_for_function(
        "/^(Playing|Finished)/.test(document.querySelector('#status').innerText)"
    )
    seconds = time.perf_counter() - started
    expect(page.locator("#status")).to_have_text(re.compile("^Finished"), timeout=30_000)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as cache, running_chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        started = time.perf_counter()
        with running_app(DIET_CACHE=cache) as (address, process):
            memory = PeakMemory(process.pid)
            print(f"The server answers after {time.perf_counter() - started:.1f} s")
            page.goto(address)
            page.wait_for_selector(READY)
            print(f"The page shows the recording after {time.perf_counter() - started:.1f} s")
            print(f"First run: {seconds_to_compute(page):.1f} s")
            press(page, "More settings ▼")
            set_number(page, "seed", 1)  # or it would come from the cache
            print(f"Later run: {seconds_to_compute(page):.1f} s")
            print(f"Peak memory: {memory.gigabytes:.2f} GB")
            press(page, "Latent map")
            press(page, "Draw the latent map")
            page.wait_for_selector("[data-card=map]")
            print(f"Peak memory, with UMAP's process: {memory.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
