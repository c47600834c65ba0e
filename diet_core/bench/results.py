"""A benchmark's rows as results.csv, results.md and chart.html."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, pstdev

from diet_core.bench.grid import DEFAULT_VARIANT, Row
from diet_core.figures.trade_off import TRADE_OFF_CAPTION, trade_off_figure
from diet_core.methods import METHODS
from diet_core.paths import replace_text
from diet_core.runs.storage import as_text_cell
from diet_core.viewer.cards import plot_card
from diet_core.viewer.report import board_html

_ALWAYS = ("concept", "method", "variant", "seed", "forget_heldout", "retain")
_HEADINGS = {
    "forget_heldout": "Held out",
    "retain": "Retained",
    "wordings": "Other wordings",
    "search": "Search",
    "probe": "Probe",
    "by_example": "By example",
    "relearning": "Relearnt",
    "outside": "Other collection",
}


def write_results(rows: Sequence[Row], folder: Path) -> None:
    replace_text(folder / "results.csv", _csv(rows))
    replace_text(folder / "results.md", markdown_table(rows))
    paths, retaining = {}, []
    for label, group in _groups(rows).items():
        points = [(row.get("forget_heldout"), row.get("retain")) for row in group]
        if known := [(x, y) for x, y in points if x is not None and y is not None]:
            paths[label] = [(mean(x for x, _ in known), mean(y for _, y in known))]
            retaining += [label] * METHODS[group[0]["method"]].needs_retain_pictures
    caption = f"Means over concepts and seeds. {TRADE_OFF_CAPTION}"
    figures = [trade_off_figure(paths, retaining)] if paths else []
    cards = [plot_card("trade-off", "Forgetting against keeping", caption, f) for f in figures]
    replace_text(folder / "chart.html", board_html("benchmark", {"cards": cards, "pictures": []}))


def markdown_table(rows: Sequence[Row]) -> str:
    columns = [key for key in _HEADINGS if key in _ALWAYS or any(key in row for row in rows)]
    groups = _groups(rows)
    first = next((g for g in groups.values() if not any("error" in row for row in g)), rows)
    lines = [
        ["Method", "Retain pictures", *(_HEADINGS[key] for key in columns), "Runs"],
        ["---"] * (len(columns) + 3),
        ["Untouched", "", *(_spread(first, f"{key}_before") for key in columns), ""],
    ]
    for label, group in groups.items():
        failed = sum("error" in row for row in group)
        runs = f"{len(group) - failed}" + f", {failed} failed" * bool(failed)
        retains = "yes" if METHODS[group[0]["method"]].needs_retain_pictures else "no"
        shown = label.replace("*", r"\*").replace("|", r"\|")
        lines.append([shown, retains, *(_spread(group, key) for key in columns), runs])
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{table}\nPercentages: the mean ± the standard deviation over concepts and seeds.\n"


def _groups(rows: Sequence[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        variant = "" if row["variant"] == DEFAULT_VARIANT else f", {row['variant']}"
        groups.setdefault(METHODS[row["method"]].title + variant, []).append(row)
    return groups


def _spread(rows: Sequence[Row], key: str) -> str:
    values = [100 * row[key] for row in rows if row.get(key) is not None]
    return f"{mean(values):.1f} ± {pstdev(values):.1f}" if values else "–"


def _csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    columns = dict.fromkeys([*_ALWAYS, *(key for row in rows for key in row), "error"])
    table = csv.DictWriter(text, list(columns), lineterminator="\n")
    table.writeheader()
    for row in rows:
        table.writerow({k: as_text_cell(v) if isinstance(v, str) else v for k, v in row.items()})
    return text.getvalue()
