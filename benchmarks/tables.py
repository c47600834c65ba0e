"""The result files, and the tables in the docs that are written from them."""

import json
import platform
import re
import subprocess
from pathlib import Path

import loky

from benchmarks.registry import Table
from diet_core.utils.atomic_files import write_files
from diet_core.utils.paths import ROOT

RESULTS = Path(__file__).parent / "results"
DOCS = sorted((ROOT / "docs").glob("*.md"))
_MARKED_TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def save(name: str, table: Table) -> None:
    """Write a benchmark's result file, with the machine and the commit that it was measured on."""
    # A commit that has uncommitted code on top would name code that was never run.
    is_dirty = _git("status", "--porcelain", "*.py", "*.js")
    commit = _git("rev-parse", "--short", "HEAD") + ("-dirty" if is_dirty else "")
    result = {"machine": _machine(), "commit": commit, "table": table}
    text = json.dumps(result, ensure_ascii=False, indent=1)
    RESULTS.mkdir(exist_ok=True)
    write_files({RESULTS / f"{name}.json": f"{text}\n"}, force=True)


def with_tables(text: str) -> str:
    """Return a page of the docs with each marked place filled from its result file."""
    return _MARKED_TABLE.sub(lambda mark: mark[1] + markdown(_table(mark[2])) + mark[3], text)


def write_docs() -> None:
    write_files({page: with_tables(page.read_text("utf-8")) for page in DOCS}, force=True)


def markdown(table: Table) -> str:
    heading, *rows = ("| " + " | ".join(row).replace("*", r"\*") + " |\n" for row in table)
    return heading + "|---" * len(table[0]) + "|\n" + "".join(rows)


def _table(name: str) -> Table:
    if name == "origins":
        return _origins()
    return json.loads((RESULTS / f"{name}.json").read_bytes())["table"]


def _origins() -> Table:
    names: dict[tuple[str, str], list[str]] = {}
    for path in sorted(RESULTS.glob("*.json")):
        result = json.loads(path.read_bytes())
        names.setdefault((result["machine"], result["commit"]), []).append(f"`{path.stem}`")
    rows = [[", ".join(benchmarks), *origin] for origin, benchmarks in names.items()]
    return [["Benchmarks", "Machine", "Commit"], *rows]


def _machine() -> str:
    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{name[1] if name else platform.machine()}, {loky.cpu_count()} cores"


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()
