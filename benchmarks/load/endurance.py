"""Memory and disk over 200 runs: half by one visitor, and half by visitors who come and go."""

import tempfile
from pathlib import Path

from benchmarks.load.gauges import disk_megabytes, resident_gigabytes
from benchmarks.load.page_client import PageClient
from benchmarks.load.running import running_app
from benchmarks.registry import Table, Workplace, benchmark
from diet_core.api import Task, unlearn
from diet_core.data.task import breeds_task

RUNS = 200
_READINGS = (25, 100, RUNS)  # the bounded caches are full by the second


def visit(address: str, number: int) -> None:
    """Make one run and leave. Every other visitor uploads images, and types a new name."""
    page = PageClient(address)
    if number % 4 == 1:
        page.upload([file.path for file in Task.built_in().files[number : number + 3]])
        page.choose(concept="thing", names=f"flag, object {number}")
    page.choose(seed=number)
    page.download(page.make_run())
    page.leave()


@benchmark
def endurance(_: Workplace) -> Table:
    unlearn(breeds_task())
    table = [["After", "Memory", "Disk"]]
    with tempfile.TemporaryDirectory() as scratch, running_app(TMPDIR=scratch) as (address, server):
        regular = PageClient(address)
        for number in range(1, RUNS + 1):
            if number % 2:
                visit(address, number)
            else:
                regular.choose(seed=number)
                regular.download(regular.make_run())
            if number in _READINGS:
                memory, disk = resident_gigabytes(server.pid), disk_megabytes(Path(scratch))
                table.append([f"{number} runs", f"{memory:.2f} GB", f"{disk:.1f} MB"])
    return table
