"""The site that trains in the browser: its downloads, its speed, and its accuracy."""

import re
import shutil
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median

import torch
from peft import PeftModel
from PIL import Image
from playwright.sync_api import Page
from transformers import AutoModel, AutoProcessor

from benchmarks.load.running import FileServer, running_chromium
from benchmarks.quality.concepts import REPORTED
from benchmarks.registry import Table, Workplace, benchmark
from diet_core.course.commands import build_site
from diet_core.data.dataset import PHOTO_TEMPLATE, breeds_dataset
from diet_core.data.files import find_files
from diet_core.data.split import split_task
from diet_core.data.task import build_task
from diet_core.records.model_names import DEFAULT_MODEL

BREEDS = REPORTED["pets"]
_RELOADS = 5

# Resolves once a shot of the new run has moved on the screen, by a pixel or more.
_PRESS_AND_WATCH = """async () => {
  const run = document.querySelector(".diet-live .diet-run");
  const places = () => [...run.querySelectorAll(".mark.shot")].map((mark) =>
    mark.getAttribute("transform").match(/[-\\d.]+/g).map(Number));
  const started = performance.now();
  document.querySelector(".diet-start").click();
  for (let first; ; await new Promise((go) => setTimeout(go, 15))) {
    if (run.querySelector(".diet-badge").textContent) continue;
    const now = places();
    first ??= now;
    if (now.some(([x, y], i) => Math.hypot(x - first[i][0], y - first[i][1]) >= 1))
      return (performance.now() - started) / 1000;
  }
}"""
# Notes when each status first appears, and every task that blocks the page for over 50 ms.
_WATCH = """() => {
  Object.assign(window, { times: {}, blocks: [0], loading: [0], hadPlotly: false });
  const status = document.querySelector("#status");
  new MutationObserver(() => (times[status.textContent] ??= performance.now() / 1000))
    .observe(status, { childList: true });
  new PerformanceObserver((list) => {
    (hadPlotly ? blocks : loading).push(...list.getEntries().map((task) => task.duration));
    hadPlotly = "Plotly" in window;
  }).observe({ type: "longtask" });
}"""


@benchmark
def browser(place: Workplace) -> Table:
    site = place.folder / "live-site" / "lab"
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir(parents=True)
    build_site(site, is_live=True)
    return measure_site(site, place.photos / "pets")


def measure_site(site: Path, pets: Path) -> Table:
    sizes = [path.stat().st_size / 1e6 for path in site.rglob("*") if path.is_file()]
    figures = {"The whole site": f"{sum(sizes):.0f} MB", "Its largest file": f"{max(sizes):.0f} MB"}
    files = {breed: sorted((pets / breed.replace(" ", "_")).iterdir()) for breed in BREEDS}
    with FileServer(site) as server, _first_visit(server.address) as tab:

        def note_download(name: str) -> None:
            figures[name], server.bytes_sent = f"{server.bytes_sent / 1e6:.0f} MB", 0

        _run(tab)
        note_download("Downloaded for the site and the built-in run")
        motions, runs, blocks, loading = [], [], [], []
        for _ in range(_RELOADS):
            tab.reload()
            tab.wait_for_selector(".diet-start")
            tab.evaluate(_WATCH)
            motions.append(tab.evaluate(_PRESS_AND_WATCH))
            runs.append(_seconds_of_run(tab))
            blocks += tab.evaluate("blocks")
            loading += tab.evaluate("loading")
        server.bytes_sent = 0
        _upload(tab, files[BREEDS[0]][:12], "dog")
        _run(tab)
        note_download("Downloaded for the first own pictures")
        tab.fill("[name=keep]", ", ".join(breeds_dataset().classes))
        shown, encodings = {}, list[float]()
        for breed in BREEDS:
            _upload(tab, files[breed], breed)
            tab.evaluate("times = {}")
            _run(tab)
            times = [at for text, at in tab.evaluate("times").items() if "Encoding picture" in text]
            encodings += map(float.__sub__, times[1:], times)
            scores = tab.locator(".diet-live .diet-scores :is(.heldout, .retained) b")
            shown[breed] = [float(text.rstrip("%")) for text in scores.all_inner_texts()]
            with tab.expect_download() as download:
                tab.get_by_role("button", name="Download the adapter").click()
            zipfile.ZipFile(download.value.path()).extractall(site.parent / breed)
        note_download("Downloaded for the first name that is not shipped")
        blocks += tab.evaluate("blocks")

    stock = {breed: _stock(breed, files[breed], site.parent / breed) for breed in BREEDS}
    figures |= {
        "From Unlearn to the first motion": f"{median(motions):.1f} s",
        "The built-in run, to its end": f"{median(runs):.1f} s",
        "Encoding an own picture": f"{median(encodings):.2f} s",
        "The page's longest freeze while it loads Plotly": f"{max(loading) / 1e3:.2f} s",
        "Its longest freeze after that": f"{max(blocks) / 1e3:.2f} s",
    }
    for column, name in enumerate(("Named", "Kept")):
        pairs = [(shown[breed][column], stock[breed][column]) for breed in BREEDS]
        here, there = map(mean, zip(*pairs, strict=True))
        gap = mean(abs(ours - theirs) for ours, theirs in pairs)
        figures[f"{name}: shown, in the stock model, and the mean gap"] = (
            f"{here:.1f}%, {there:.1f}%, {gap:.1f} points"
        )
    return [["In the browser", "Measured"], *map(list, figures.items())]


@contextmanager
def _first_visit(address: str) -> Iterator[Page]:
    with running_chromium() as chromium:
        tab = chromium.new_page(viewport={"width": 1440, "height": 900})
        tab.set_default_timeout(300_000)
        tab.goto(f"{address}#tab=unlearn")
        time.sleep(3)  # the site reloads itself to get threads, unless a script has touched it
        tab.wait_for_function("crossOriginIsolated")
        yield tab


def _upload(tab: Page, files: list[Path], concept: str) -> None:
    tab.select_option("[name=source]", "My own pictures")
    tab.get_by_role("button", name="Clear").click()
    tab.set_input_files(".diet-fields > [type=file]", files)
    tab.fill("[name=concept]", concept)
    tab.wait_for_selector(f".diet-fields > .diet-picker img >> nth={len(files) - 1}")


def _run(tab: Page) -> None:
    tab.click(".diet-start")
    _seconds_of_run(tab)
    tab.wait_for_selector(".diet-search h4")


def _seconds_of_run(tab: Page) -> float:
    tab.wait_for_selector(".diet-start:enabled")
    finished = re.match(r"Finished in (\S+) s", status := tab.inner_text("#status"))
    assert finished, status
    tab.locator(".diet-live").get_by_role("button", name="Skip").click()
    return float(finished[1])


@torch.no_grad()
def _stock(breed: str, files: list[Path], folder: Path) -> list[float]:
    """Return the percentages named and kept, by transformers and PEFT alone, in float32."""
    task = build_task(find_files(files), breed, list(breeds_dataset().classes))
    kept = split_task(task, shots=16, per_class=8, seed=0).retained
    heldout = [(0, path) for path in files[1::2]]  # of 32 pictures, every other one is a shot
    model = PeftModel.from_pretrained(AutoModel.from_pretrained(DEFAULT_MODEL), folder / "adapter")
    processor = AutoProcessor.from_pretrained(DEFAULT_MODEL)
    prompts = list(map(PHOTO_TEMPLATE.format, task.class_names))
    percentages = []
    for group in (heldout, [(label, image.path) for label, image in kept]):
        images = [Image.open(path).convert("RGB") for _, path in group]
        inputs = processor(text=prompts, images=images, padding="max_length", return_tensors="pt")
        given = model(**inputs).logits_per_image.argmax(-1).tolist()
        percentages.append(
            100 * mean(name == label for name, (label, _) in zip(given, group, strict=True))
        )
    return percentages
