"""How soon the disk moves after a press of Unlearn, with the model loaded and the caches empty.

    python -m benchmarks.first_motion [--precision float32] [--depth 1]

The yardstick is the time to encode the shots and the names alone, with no browser at work.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import Page

from diet_core import Run, Settings, load_run, unlearn
from diet_core.data.task import breeds_task
from diet_core.models.encoder import load_encoder
from diet_core.progress import drain
from diet_core.training.requirements import choose_images
from tests.browser.actions import press
from tests.browser.driving import READY, running_app, running_chromium
from tests.page_client import PageClient

MOST_RATIO = 1.3

# Resolves once a shot of the new run has moved on the screen, by a pixel or more.
PRESS_AND_WATCH = """async () => {
  const run = document.querySelector("#stage .diet-run");
  const places = () => [...run.querySelectorAll(".mark.shot")].map((mark) =>
    mark.getAttribute("transform").match(/[-\\d.]+/g).map(Number));
  const started = performance.now();
  document.querySelector("#unlearn").click();
  for (let first; ; await new Promise((go) => setTimeout(go, 15))) {
    if (run.dataset.phase !== "live") continue;
    const now = places();
    first ??= now;
    if (now.some(([x, y], i) => Math.hypot(x - first[i][0], y - first[i][1]) >= 1))
      return (performance.now() - started) / 1000;
  }
}"""


def empty(cache: Path) -> None:
    for folder in cache.iterdir():
        shutil.rmtree(folder)


def seconds_to_encode(settings: Settings) -> float:
    task = breeds_task()
    encoder = drain(load_encoder(settings.model, settings.precision))
    shots = [image for _, image in choose_images(task, settings)[0].shots]
    started = time.perf_counter()
    drain(encoder.encode_text(task.class_names, settings.template or task.template))
    drain(encoder.image_features(shots, encoder.tower.readout_layer))
    return time.perf_counter() - started


def downloaded_run(page: Page) -> Run:
    with page.expect_download() as download, tempfile.TemporaryDirectory() as folder:
        press(page, "Whole run (.zip)")
        zipfile.ZipFile(download.value.path()).extractall(folder)
        return load_run(folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--depth", default="readout")
    parser.add_argument("--trials", type=int, default=5)
    arguments = parser.parse_args()
    # Below the readout, few test pictures and epochs keep a trial to a minute.
    given = {"precision": arguments.precision, "depth": arguments.depth}
    given |= {} if arguments.depth == "readout" else {"per_class": 1, "epochs": 3}
    ratios = []
    are_same = []
    with tempfile.TemporaryDirectory() as cache, running_chromium() as chromium:
        os.environ["DIET_CACHE"] = cache
        seconds_to_encode(Settings(**given))  # loading is not counted
        with running_app() as (address, _):
            onlooker = PageClient(address)
            while onlooker.state() and onlooker.pause < 5:
                time.sleep(1)
            for trial in range(arguments.trials):
                # A new wording each time, since the server keeps typed names in memory.
                given["template"] = f"photo {trial} of a {{}}, a type of pet."
                settings = Settings(**given)
                page = chromium.new_page(viewport={"width": 1440, "height": 900})
                page.set_default_timeout(300_000)
                page.goto(f"{address}/#pictures=breeds&{urlencode(given)}")
                page.wait_for_selector("#messages :text('filled in')")
                page.wait_for_selector(READY)
                time.sleep(3)
                empty(Path(cache))
                encoding = seconds_to_encode(settings)
                empty(Path(cache))
                motion = page.evaluate(PRESS_AND_WATCH)
                page.wait_for_selector("#status:text('Finished')")
                ours, from_full_caches = downloaded_run(page), unlearn(breeds_task(), settings)
                embeddings = (each.result.image_embeddings for each in (ours, from_full_caches))
                are_same.append(np.array_equal(*embeddings))
                ratios.append(motion / encoding)
                print(f"Encoding {encoding:.2f} s, first motion {motion:.2f} s: {ratios[-1]:.2f}×")
                page.close()
    print(f"Median {median(ratios):.2f}× (limit {MOST_RATIO})")
    print(f"Equal to the run from full caches: {sum(are_same)} of {arguments.trials}")
    return 0 if median(ratios) <= MOST_RATIO and all(are_same) else 1


if __name__ == "__main__":
    sys.exit(main())
