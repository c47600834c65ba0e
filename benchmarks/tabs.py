"""How long the Subspaces, Compare and Audit tabs take, with the caches empty and then full."""

import tempfile
import time
from contextlib import contextmanager

from tests.browser.actions import open_tab, press, set_number
from tests.browser.driving import READY, running_app, running_chromium


@contextmanager
def timed(label: str):
    started = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - started:.2f} s", flush=True)


def wait_for_text(page, selector: str, text: str) -> None:
    """Wait by polling often. `expect` looks only once a second after its first few tries."""
    page.wait_for_function(
        "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)",
        arg=[selector, text],
        polling=50,
    )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as cache,
        running_chromium() as chromium,
        running_app(DIET_CACHE=cache) as (address, _),
    ):
        for state in ("empty", "full"):
            page = chromium.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(600_000)
            page.goto(address)
            page.wait_for_selector(READY)
            with timed(f"Subspaces, caches {state}"):
                open_tab(page, "Subspaces")
                wait_for_text(page, "#subspaces", "k = 384")
            for setting, value in (("contrast", 0.35), ("directions", 200), ("contrast", 0.75)):
                with timed(f"  {setting} set to {value}"):
                    set_number(page, f"subspace-{setting}", value)
                    wait_for_text(page, "#subspaces", f"= {value}")
                time.sleep(1)
            open_tab(page, "Unlearn")
            set_number(page, "lambda_hyp", 30 + (state == "full"))  # or the runs would be cached
            open_tab(page, "Compare")
            with timed(f"All methods, caches {state}"):
                press(page, "Compare methods")
                wait_for_text(page, "#comparison", "Finished")
            open_tab(page, "Audit")
            with timed(f"An audit, caches {state}"):
                press(page, "Run the audit")
                wait_for_text(page, "#audit", "Audited")
            page.close()


if __name__ == "__main__":
    main()
