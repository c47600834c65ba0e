"""A room of 30: all press Unlearn at once, with different settings. Some stop, and some leave.

With --drawing, five of them press Draw instead, for a row of three images each.
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.gauges import PeakMemory
from diet_core import Run, Settings, Task, unlearn
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import build_task
from diet_core.progress import drain
from diet_core.training.pipeline import collect_run, run_events
from tests.browser.driving import running_app
from tests.page_client import PageClient

VISITORS = 30
MOST_GIGABYTES = 4
MOST_SECONDS = 90
MOST_SECONDS_BESIDE_DRAWINGS = 120
DRAWERS = (0, 6, 12, 18, 24)
EXPERIMENTS = ("parts", "style", "theme")
MOST_LATENCY = 1
CONCEPTS = ("pug", "bengal", "samoyed")
METHODS = ("diet", "diet", "guarded", "diet", "ga")
BROWSING_SECONDS = 5  # between a waiting visitor's changes of a control


@dataclass
class Visit:
    number: int
    draws: bool = False
    seconds: float = 0
    ending: dict[str, Any] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)
    places: set[str] = field(default_factory=set)
    run: Run | None = None

    @property
    def plan(self) -> str:
        if self.draws:
            return "draws"
        return {3: "stops", 7: "leaves"}.get(self.number % 10, "finishes")

    @property
    def task(self) -> Task:
        return build_task(breeds_dataset(), CONCEPTS[self.number % len(CONCEPTS)])

    @property
    def settings(self) -> Settings:
        number = self.number
        own = {"seed": number, "lambda_hyp": 20 + number, "shots": (16, 16, 12, 8)[number % 4]}
        if self.plan == "stops":
            own |= {"epochs": 100, "brake": False}
        return Settings(method=METHODS[number % len(METHODS)], **own)


def attend(visit: Visit, address: str, start: threading.Barrier) -> PageClient:
    page = PageClient(address)
    task = visit.task
    settings = visit.settings
    page.arrive(fragment="")
    page.state()
    family = settings.method if settings.method in ("diet", "guarded") else "other"
    own = {name: getattr(settings, name) for name in ("seed", "lambda_hyp", "shots", "epochs")}
    page.choose(**own, brake=settings.brake, rank=settings.rank, family=family, other_method="ga")
    page.choose(**{"class": task.class_names[0], "names": ", ".join(task.retain)})
    if visit.draws:
        turn = DRAWERS.index(visit.number)
        page.choose(experiment=EXPERIMENTS[turn % 3], prompt=f"a {CONCEPTS[turn % 3]} by Monet")
        page.choose(drawing_seed=turn)
    start.wait()
    started = browsed = time.perf_counter()
    page.press("Draw it" if visit.draws else "Unlearn")
    for board in page.follow("drawing", "draw") if visit.draws else page.follow():
        visit.ending = board
        line = board["status"]["text"]
        if "in the queue" in line:
            visit.places.add(line)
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


def made_alone(visit: Visit) -> Run:
    """Make the visitor's run again. A stopped one is stopped at the same epoch."""
    last = visit.run.epoch_logs[-1].epoch if visit.plan == "stops" else None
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawing", action="store_true")
    drawers = DRAWERS if parser.parse_args().drawing else ()
    most_seconds = MOST_SECONDS_BESIDE_DRAWINGS if drawers else MOST_SECONDS
    visits = [Visit(number, number in drawers) for number in range(VISITORS)]
    print("Filling the feature cache", flush=True)
    for concept in CONCEPTS:
        unlearn(build_task(breeds_dataset(), concept), Settings(method="guarded", epochs=1))

    with running_app(GRADIO_SERVER_NAME="127.0.0.1", DIET_PUBLIC="1") as (address, process):
        memory = PeakMemory(process.pid)
        lecturer = PageClient(address)
        lecturer.choose(epochs=1)
        lecturer.make_run()  # the model is loaded before the room arrives
        print(f"{VISITORS} visitors arrive", flush=True)
        start = threading.Barrier(VISITORS, timeout=120)
        with ThreadPoolExecutor(VISITORS) as room:
            pages = list(room.map(lambda visit: attend(visit, address, start), visits))
        staying = [visit for visit in visits if visit.plan not in ("leaves", "draws")]
        for visit in staying:
            if visit.ending["run"]["isNew"]:
                visit.run = pages[visit.number].download(visit.ending["run"]["id"])

    print("Making each run again, alone", flush=True)
    made = [visit for visit in staying if visit.run]
    same = sum(is_same(visit.run, made_alone(visit)) for visit in made)
    stopped = sum(visit.run.result.ending == "stopped" for visit in made)
    # Those who draw go on polling an emptied room, which would flatter the percentile.
    latencies = [each for visit in visits if not visit.draws for each in visit.latencies]
    median, slow = np.percentile(latencies, [50, 95])
    last = max(visit.seconds for visit in visits if not visit.draws)
    figures = {
        f"Runs delivered: {len(made)} of {len(staying)} ({stopped} stopped early; "
        f"{VISITORS - len(drawers) - len(staying)} more visitors left)": len(made) == len(staying),
        f"Equal to the same run made alone: {same} of {len(staying)}": same == len(staying),
        f"Peak memory: {memory.gigabytes:.2f} GB (limit {MOST_GIGABYTES})": (
            memory.gigabytes < MOST_GIGABYTES
        ),
        f"The last run finished after {last:.1f} s (limit {most_seconds})": last <= most_seconds,
        f"Light requests: {slow:.2f} s at the 95th percentile (limit {MOST_LATENCY}), "
        f"median {median:.2f} s, slowest {max(latencies):.2f} s, of {len(latencies):,}": slow
        <= MOST_LATENCY,
    }
    if drawers:
        drawn = [
            each.seconds
            for each in visits
            if each.draws and each.ending["status"]["state"] == "done"
        ]
        times = ", ".join(f"{seconds:.0f}" for seconds in sorted(drawn))
        figure = f"Drawings completed: {len(drawn)} of {len(drawers)}, after {times} s"
        figures[figure] = len(drawn) == len(drawers)
    print(f"{sum(bool(visit.places) for visit in visits)} visitors were shown their place")
    for figure, is_met in figures.items():
        print(f"{'ok    ' if is_met else 'FAILED'} {figure}")
    return 0 if all(figures.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
