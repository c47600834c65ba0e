"""Memory and disk over 200 runs: half by one visitor, and half by visitors who come and go."""

import sys
import tempfile
from pathlib import Path

from benchmarks.gauges import disk_megabytes, resident_gigabytes
from diet_core import Task, unlearn
from diet_core.config.paths import cache_folder
from diet_core.data.task import breeds_task
from tests.browser.driving import running_app
from tests.page_client import PageClient

RUNS = 200
MOST_GROWTH = 1.05  # over the second half, when the bounded caches are full


def visit(address: str, number: int) -> None:
    """Make one run and leave. Every other visitor uploads images, and types a new name."""
    page = PageClient(address)
    if number % 4 == 1:
        page.upload([file.path for file in Task.built_in().files[number : number + 3]])
        page.choose(concept="thing", names=f"flag, object {number}")
    page.choose(seed=number)
    page.download(page.make_run())
    page.leave()


def main() -> int:
    unlearn(breeds_task())
    readings = {}
    with tempfile.TemporaryDirectory() as scratch, running_app(TMPDIR=scratch) as (address, server):
        regular = PageClient(address)
        for number in range(1, RUNS + 1):
            if number % 2:
                visit(address, number)
            else:
                regular.choose(seed=number)
                regular.download(regular.make_run())
            if number % 25 == 0:
                memory = resident_gigabytes(server.pid)
                disk = disk_megabytes(Path(scratch), cache_folder())
                readings[number] = memory, disk
                print(f"After {number} runs: {memory:.3f} GB of memory, {disk:.2f} MB", flush=True)
    (memory, disk) = readings[RUNS // 2]
    (last_memory, last_disk) = readings[RUNS]
    return 0 if last_memory <= MOST_GROWTH * memory and last_disk <= disk + 1 else 1


if __name__ == "__main__":
    sys.exit(main())
