"""A bench's rows as tables: CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from diet_core.methods import METHODS
from diet_core.reporting.bench_intervals import describe_intervals, estimate, sampling_unit
from diet_core.reporting.predictions_table import spreadsheet_cell

Row = dict[str, Any]


_HEADINGS = {
    "forget_heldout": "Held out",
    "retain": "Retained",
    "general": "General",
    "wordings": "Other wordings",
    "kinds": "Kinds",
    "tagging": "Tags",
    "search": "Search",
    "reverse_search": "Reverse",
    "existing_index": "Old index",
    "parent_search": "Parent",
    "siblings": "Siblings",
    "image_search": "By picture",
    "probe": "Probe",
    "by_example": "By example",
    "relearning": "Relearnt",
    "ordinary_queries": "Queries changed",
}
_FIRST_COLUMNS = ("concept", "method", "variant", "seed", "forget_heldout", "retain")
_ONLY_IN_CSV = (
    *("forget_shots", "forget_all"),
    *("neighbours", "rest", "outside", "worded_search", "wrong_tags"),
)
FIGURE_COLUMNS = (*_HEADINGS, *_ONLY_IN_CSV, "steps", "error")

_LATEX_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
}


def group_rows(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Return the rows of each method and variant, under its label.

    Variants that differ only in settings that a method does not read are one run of it.
    """
    titles = {row["method"]: METHODS[row["method"]].title for row in rows}
    uses = Counter(titles.values())
    groups: dict[str, dict[tuple[str, int], Row]] = {}
    for row in rows:
        title = titles[row["method"]]
        if uses[title] > 1:
            title += f" ({row['method']})"
        variant = ",".join(part for part in row["variant"].split(",") if _is_read(part, row))
        label = f"{title}, {variant}" if variant else title
        groups.setdefault(label, {}).setdefault((row["concept"], row["seed"]), row)
    return {label: list(group.values()) for label, group in groups.items()}


def _is_read(assignment: str, row: Row) -> bool:
    """Return whether a part of a variant, such as "shots=4", is among the row's settings."""
    name = assignment.partition("=")[0].strip().replace("-", "_")
    return "=" in assignment and (name in row or f"setting_{name}" in row)


def untouched_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """Return the rows whose figures from before the edit stand for the untouched model."""
    groups = group_rows(rows).values()
    return next((group for group in groups if not any("error" in row for row in group)), rows)


def needs_retain_images(group: Sequence[Row]) -> bool:
    return METHODS[group[0]["method"]].needs.retain_images


def csv_table(rows: Sequence[Row]) -> str:
    """Return a line for each run, with its figures and the settings that made it."""
    text = io.StringIO()
    keys = (key for row in rows for key in row if key != "error")
    table = csv.DictWriter(
        text, list(dict.fromkeys([*_FIRST_COLUMNS, *keys, "error"])), lineterminator="\n"
    )
    table.writeheader()
    for row in rows:
        table.writerow({key: spreadsheet_cell(value) for key, value in row.items()})
    return text.getvalue()


def markdown_table(rows: Sequence[Row]) -> str:
    """Return the means over all concepts and seeds."""
    return f"{_markdown(rows)}\n{_note(rows)}\n"


def concept_tables(rows: Sequence[Row]) -> str:
    """Return a Markdown table for each concept."""
    sections = []
    for concept in dict.fromkeys(row["concept"] for row in rows):
        own = [row for row in rows if row["concept"] == concept]
        sections.append(f"## {_markdown_text(concept)}\n\n{markdown_table(own)}")
    return "\n".join(sections)


def latex_table(rows: Sequence[Row]) -> str:
    """Return the means over all concepts and seeds, as a tabular for the booktabs package."""
    heading, untouched, *body = (
        " & ".join(map(_latex_text, line)) + r" \\" for line in _summary_lines(rows)
    )
    figures = len(_figure_columns(rows))
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{lc{'r' * (figures + 1)}}}",
        r"\toprule",
        heading,
        r"\midrule",
        untouched,
        *body,
        r"\bottomrule",
        rf"\multicolumn{{{figures + 3}}}{{l}}{{\footnotesize {_latex_text(_note(rows))}}} \\",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _note(rows: Sequence[Row]) -> str:
    return f"Percentages. {describe_intervals(rows)}"


def _figure_columns(rows: Sequence[Row]) -> list[str]:
    measured = {key for row in rows for key, value in row.items() if value is not None}
    return [key for key in _HEADINGS if key in _FIRST_COLUMNS or key in measured]


def _summary_lines(rows: Sequence[Row]) -> list[list[str]]:
    columns = _figure_columns(rows)
    groups = group_rows(rows)
    unit = sampling_unit(rows)

    def figures(group: Sequence[Row], suffix: str = "") -> list[str]:
        return [str(estimate(group, key + suffix, unit) or "–") for key in columns]

    lines = [
        ["Method", "Retain pictures", *(_HEADINGS[key] for key in columns), "Runs"],
        ["Untouched", "", *figures(untouched_rows(rows), "_before"), ""],
    ]
    for label, group in groups.items():
        failed = sum("error" in row for row in group)
        runs = f"{len(group) - failed}, {failed} failed" if failed else str(len(group))
        lines.append([label, "yes" if needs_retain_images(group) else "no", *figures(group), runs])
    return lines


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def _markdown(rows: Sequence[Row]) -> str:
    heading, *body = _summary_lines(rows)
    lines = [heading, ["---"] * len(heading), *body]
    return "".join(f"| {' | '.join(map(_markdown_text, line))} |\n" for line in lines)


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\*|<\[`]", r"\\\g<0>", text)
