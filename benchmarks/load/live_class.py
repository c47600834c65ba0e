"""A live class: 100 students predict at once, and then 30 of them hand in an entry at once."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.load.page_client import Json, PageClient
from benchmarks.load.running import instructors_key, running_app
from benchmarks.registry import Table
from diet_core.course.lessons import LESSONS
from diet_core.utils.paths import cache_folder

STUDENTS = 100
ENTRIES = 30
LESSON = "first-run"
_METHODS = ("diet", "diet", "guarded", "diet", "ga", "diet", "diet", "ga", "diet", "mute")


def live_class(folder: Path) -> Table:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        # The features are shared, but a class that someone has saved there is left alone.
        os.symlink(cache_folder() / "features", Path(cache, "features"))
        output = Path(cache, "output")
        hosting: dict[str, Any] = {
            "GRADIO_SERVER_NAME": "127.0.0.1",
            "DIET_PUBLIC": "1",
            "DIET_CACHE": cache,
        }
        with running_app(output=output, DIET_ROOM="1", **hosting) as (address, _):
            instructor = PageClient(address).join(key=instructors_key(output))
            return _teach(instructor, [PageClient(address).join() for _ in range(STUDENTS)])


def _teach(instructor: PageClient, students: Sequence[PageClient]) -> Table:
    for number, student in enumerate(students[:ENTRIES]):
        _make_own_run(student, number)
    options = LESSONS[LESSON].options
    chosen = [options[number % len(options)] for number in range(STUDENTS)]

    def predict(number: int) -> None:
        students[number].act("predict", lesson=LESSON, option=chosen[number])

    def hand_in(number: int) -> None:
        if number < ENTRIES:
            students[number].act("hand_in")

    def is_scored(panels: Json) -> bool:
        (board,) = panels["challenge"]["board"]["cards"]
        return sum(row[0].isdigit() for row in board["rows"]) == ENTRIES

    for page in (instructor, *students):
        page.latencies.clear()
    instructor.act("go_to", step=LESSON)
    tally_seconds = _all_at_once(
        instructor,
        students,
        "learn",
        predict,
        lambda panels: panels["projector"]["predicted"] == STUDENTS,
    )
    instructor.act("reveal", lesson=LESSON)
    counts = instructor.state("room")["projector"]["tally"]["counts"]
    assert counts == [chosen.count(option) for option in options]
    instructor.act("go_to", step="hide")
    board_seconds = _all_at_once(instructor, students, "room", hand_in, is_scored)
    latencies = [seconds for page in (instructor, *students) for seconds in page.latencies]
    slow = np.percentile(latencies, 95)
    return [
        [
            f"Live class: the projector has all {STUDENTS} predictions after",
            f"{tally_seconds:.1f} s",
        ],
        [f"Live class: the board has all {ENTRIES} scores after", f"{board_seconds:.0f} s"],
        ["Live class: polls and presses, 95th percentile", f"{slow:.2f} s"],
    ]


def _make_own_run(student: PageClient, number: int) -> None:
    """No two entries are alike, since those would be scored only once."""
    student.arrive(fragment=student.state("room")["challenge"]["link"])
    method = _METHODS[number % len(_METHODS)]
    student.choose(other_method="ga")
    student.change("family", "other" if method == "ga" else method)
    student.choose(lambda_hyp=20 + number, epochs=student.value("epochs") + number)
    student.choose(shots=16 - number // len(_METHODS))
    student.make_run()


def _all_at_once(
    instructor: PageClient,
    students: Sequence[PageClient],
    tab: str,
    act: Callable[[int], None],
    is_complete: Callable[[Json], bool],
) -> float:
    """Return the seconds until the projector shows it all. Every page polls as a browser does."""
    start, end = threading.Barrier(len(students) + 1, timeout=120), threading.Event()

    def attend(number: int) -> None:
        students[number].state(tab, LESSON)
        start.wait()
        act(number)
        while students[number].state(tab, LESSON) and not end.wait(students[number].pause):
            pass

    with ThreadPoolExecutor(len(students)) as room:
        attending = [room.submit(attend, number) for number in range(len(students))]
        try:
            start.wait()
            started = time.perf_counter()
            while not is_complete(instructor.state("room")):
                if time.perf_counter() - started > 900:
                    raise TimeoutError("The projector never showed it all.")
                time.sleep(instructor.pause)
            return time.perf_counter() - started
        finally:
            end.set()
            for future in attending:
                future.result()
