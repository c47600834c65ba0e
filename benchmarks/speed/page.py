"""The page as a first visitor meets it, with the model downloaded and the caches empty."""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.load.page_client import PageClient
from benchmarks.load.running import READY, running_app, running_chromium
from benchmarks.registry import Table, Workplace, benchmark

_COMPUTED = "/^(Playing|Finished)/.test(document.querySelector('#status').innerText)"

# Resolves once a shot of the new run has moved on the screen, by a pixel or more.
PRESS_AND_WATCH = """async () => {
  const run = document.querySelector("#stage .diet-run");
  const places = () => [...run.querySelectorAll(".mark.shot")].map((mark) =>
    mark.getAttribute("transform").match(/[-\\d.]+/g).map(Number));
  const started = performance.now();
  document.querySelector("#unlearn").click();
  for (let first; ; await new Promise((go) => setTimeout(go, 15))) {
    if (performance.now() - started > 60_000) throw new Error("No shot has moved.");
    if (run.dataset.phase !== "live") continue;
    const now = places();
    first ??= now;
    if (now.some(([x, y], i) => Math.hypot(x - first[i][0], y - first[i][1]) >= 1))
      return (performance.now() - started) / 1000;
  }
}"""


@benchmark
def page(_: Workplace) -> Table:
    seconds = {}
    with tempfile.TemporaryDirectory() as cache, running_chromium() as chromium:
        tab = chromium.new_page(viewport={"width": 1440, "height": 900})
        tab.set_default_timeout(300_000)
        started = time.perf_counter()
        with running_app(DIET_CACHE=cache) as (address, _process):
            tab.goto(address)
            tab.wait_for_selector(READY)
            seconds["From the start to the recording"] = time.perf_counter() - started
            PageClient(address).wait_for_model()
            shutil.rmtree(Path(cache, "features"))  # as for a visitor's own pictures

            started = time.perf_counter()
            seconds["From Unlearn to the first motion"] = tab.evaluate(PRESS_AND_WATCH)
            tab.wait_for_function(_COMPUTED)
            seconds["The first run, measured in full"] = time.perf_counter() - started
            tab.wait_for_selector("#status:text('Finished')")

            tab.locator("#lambda_hyp input[type=number]").fill("31")  # or the run would be cached
            started = time.perf_counter()
            tab.locator("#unlearn").click()
            tab.wait_for_selector("#status:not(:text('Finished'))")
            tab.wait_for_function(_COMPUTED)
            seconds["A later run"] = time.perf_counter() - started
    rows = ([name, f"{duration:.1f}"] for name, duration in seconds.items())
    return [["The page", "Seconds"], *rows]
