"""A room of 30: all press Unlearn at once, with different settings. Some stop, and some leave.

Then comes the live class of live_class.py.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.load.gauges import PeakMemory
from benchmarks.load.live_class import live_class
from benchmarks.load.page_client import PageClient
from benchmarks.load.running import running_app
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Run, Settings, Task, unlearn
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import build_task
from diet_core.training.pipeline import collect_run, run_events
from diet_core.utils.progress import drain

VISITORS = 30
CONCEPTS = ("pug", "bengal", "samoyed")
METHODS = ("diet", "diet", "guarded", "diet", "ga")
BROWSING_SECONDS = 5  # between a waiting visitor's changes of a control
_CONTROLS = ("seed", "lambda_hyp", "shots", "epochs", "brake", "rank")


@dataclass
class Visit:
    """What one visitor does, and what came of it."""

    number: int
    seconds: float = 0
    ending: dict[str, Any] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)

    @property
    def plan(self) -> str:
        return {3: "stops", 7: "leaves"}.get(self.number % 10, "finishes")

    @property
    def task(self) -> Task:
        return build_task(breeds_dataset(), CONCEPTS[self.number % len(CONCEPTS)])

    @property
    def settings(self) -> Settings:
        number = self.number
        values = {"seed": number, "lambda_hyp": 20 + number, "shots": (16, 16, 12, 8)[number % 4]}
        if self.plan == "stops":
            values |= {"epochs": 100, "brake": False}
        # Only DIET reads lambda_hyp, and a run of another method would refuse it.
        return Settings(method=METHODS[number % len(METHODS)], **values).without_unread()


def attend(visit: Visit, address: str, start: threading.Barrier) -> PageClient:
    page = PageClient(address)
    task = visit.task
    settings = visit.settings
    page.arrive(fragment="")
    page.state()
    family = settings.method if settings.method in ("diet", "guarded") else "other"
    shown = {name: value for name, value in settings.flat().items() if name in _CONTROLS}
    page.choose(**shown, family=family, other_method="ga")
    page.choose(**{"class": task.class_names[0], "names": ", ".join(task.retain)})

    start.wait()
    started = browsed = time.perf_counter()
    page.press("Unlearn")
    for board in page.follow():
        visit.ending = board
        line = board["status"]["text"]
        if visit.plan == "stops" and line.startswith("Training"):
            page.act("stop", kind="run")
        if visit.plan == "leaves" and time.perf_counter() - started > visit.number / 3:
            page.leave()
            break
        if time.perf_counter() - browsed > BROWSING_SECONDS:
            browsed = time.perf_counter()
            page.estimate()
    visit.seconds = time.perf_counter() - started
    visit.latencies = list(page.latencies)
    return page


def made_alone(visit: Visit, run: Run) -> Run:
    """Make the visitor's run again. A stopped one is stopped at the same epoch."""
    last = run.epoch_logs[-1].epoch if visit.plan == "stops" else None
    epochs_done = 0

    def count_epochs(run: Run) -> None:
        nonlocal epochs_done
        epochs_done = len(run.epoch_logs)

    events = run_events(visit.task, visit.settings, lambda: epochs_done == last)
    return drain(collect_run(events, count_epochs))


def is_same(ours: Run, alone: Run) -> bool:
    losses = [[step.losses for step in run.epoch_logs] for run in (ours, alone)]
    return losses[0] == losses[1] and np.array_equal(
        ours.result.image_embeddings, alone.result.image_embeddings
    )


@benchmark
def workshop(place: Workplace) -> Table:
    visits = [Visit(number) for number in range(VISITORS)]
    for concept in CONCEPTS:  # fills the feature cache
        unlearn(build_task(breeds_dataset(), concept), Settings(method="guarded", epochs=1))

    with running_app(GRADIO_SERVER_NAME="127.0.0.1", DIET_PUBLIC="1") as (address, process):
        memory = PeakMemory(process.pid)
        lecturer = PageClient(address)
        lecturer.choose(epochs=1)
        lecturer.make_run()  # the model is loaded before the room arrives
        start = threading.Barrier(VISITORS, timeout=120)
        with ThreadPoolExecutor(VISITORS) as room:
            pages = list(room.map(lambda visit: attend(visit, address, start), visits))
        staying = [visit for visit in visits if visit.plan != "leaves"]
        delivered = [
            (visit, pages[visit.number].download(visit.ending["run"]["id"]))
            for visit in staying
            if visit.ending["run"]["isNew"]
        ]

    same = sum(is_same(run, made_alone(visit, run)) for visit, run in delivered)
    slow = np.percentile([seconds for visit in visits for seconds in visit.latencies], 95)
    return [
        ["A workshop", "Measured"],
        ["Runs that equal the same run made alone, bit for bit", f"{same} of {len(staying)}"],
        ["The last visitor finishes after", f"{max(visit.seconds for visit in visits):.0f} s"],
        ["Polls and presses, 95th percentile", f"{slow:.2f} s"],
        ["Peak memory", f"{memory.gigabytes:.1f} GB"],
        *live_class(place.folder),
    ]
