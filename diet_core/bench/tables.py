"""A bench's results as CSV, Markdown and LaTeX tables, with means and 95% confidence intervals.

The seeds of one concept share its pictures and its difficulty, so they are not independent
samples of how a method does on concepts. They are averaged first.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any, Literal

from scipy.special import stdtrit

from diet_core.methods import METHODS
from diet_core.utils.phrasing import spreadsheet_cell

ResultRow = dict[str, Any]  # one run's line of results.csv
SamplingUnit = Literal["concept", "seed"]

_CONFIDENCE = 0.95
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


@dataclass(frozen=True)
class MeanEstimate:
    """A mean of fractions, and its interval if more than one value went into it."""

    mean: float
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.interval is None:
            return f"{100 * self.mean:.1f}"
        low, high = self.interval
        return f"{100 * self.mean:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def sampling_unit(rows: Sequence[ResultRow]) -> SamplingUnit:
    """Return what the intervals of these rows are over: concepts, or the seeds of the only one."""
    return "concept" if len({row["concept"] for row in rows}) > 1 else "seed"


def estimate(rows: Sequence[ResultRow], key: str, unit: SamplingUnit) -> MeanEstimate | None:
    """Return a figure's mean over the units, with Student's t interval, cut off at 0 and 1."""
    by_unit: dict[object, list[float]] = {}
    for row in rows:
        if row.get(key) is not None:
            by_unit.setdefault(row[unit], []).append(row[key])
    values = [mean(group) for group in by_unit.values()]
    if len(values) < 2:
        return MeanEstimate(values[0]) if values else None
    centre, margin = mean(values), margin_of_error(values)
    return MeanEstimate(centre, (max(centre - margin, 0), min(centre + margin, 1)))


def margin_of_error(values: Sequence[float]) -> float:
    """Return half the width of Student's t interval for the mean of independent values."""
    quantile = float(stdtrit(len(values) - 1, (1 + _CONFIDENCE) / 2))
    return quantile * stdev(values) / math.sqrt(len(values))


def describe_intervals(rows: Sequence[ResultRow]) -> str:
    """Return a sentence that says what these rows' means and intervals are over."""
    unit = sampling_unit(rows)
    count = len({row[unit] for row in rows})
    if count == 1:
        return "One concept and one seed, so there is no confidence interval."
    sentence = f"Means with 95% confidence intervals over {count} {unit}s"
    if unit == "seed":
        return f"{sentence} of one concept."
    has_seeds = len({row["seed"] for row in rows}) > 1
    return f"{sentence}, with each one's seeds averaged first." if has_seeds else f"{sentence}."


def group_rows(rows: Sequence[ResultRow]) -> dict[str, list[ResultRow]]:
    """Return the rows of each method and variant, under its label.

    Variants that differ only in settings that a method does not read count as one.
    """
    titles = {row["method"]: METHODS[row["method"]].title for row in rows}
    title_counts = Counter(titles.values())
    groups: dict[str, dict[tuple[str, int], ResultRow]] = {}
    for row in rows:
        title = titles[row["method"]]
        if title_counts[title] > 1:
            title += f" ({row['method']})"
        variant = ",".join(part for part in row["variant"].split(",") if _is_read(part, row))
        label = f"{title}, {variant}" if variant else title
        groups.setdefault(label, {}).setdefault((row["concept"], row["seed"]), row)
    return {label: list(group.values()) for label, group in groups.items()}


def untouched_rows(rows: Sequence[ResultRow]) -> Sequence[ResultRow]:
    """Return one method's rows, if possible without failures, for the figures before the edit."""
    groups = group_rows(rows).values()
    return next((group for group in groups if not any("error" in row for row in group)), rows)


def needs_retain_images(group: Sequence[ResultRow]) -> bool:
    return METHODS[group[0]["method"]].needs.retain_images


def csv_table(rows: Sequence[ResultRow]) -> str:
    """Return a line for each run, with its figures and the settings that made it."""
    text = io.StringIO()
    keys = (key for row in rows for key in row if key != "error")
    columns = list(dict.fromkeys([*_FIRST_COLUMNS, *keys, "error"]))
    table = csv.DictWriter(text, columns, lineterminator="\n")
    table.writeheader()
    for row in rows:
        table.writerow({key: spreadsheet_cell(value) for key, value in row.items()})
    return text.getvalue()


def markdown_table(rows: Sequence[ResultRow]) -> str:
    """Return the means over all concepts and seeds."""
    heading, *body = _summary_lines(rows)
    lines = [heading, ["---"] * len(heading), *body]
    table = "".join(f"| {' | '.join(map(_markdown_text, line))} |\n" for line in lines)
    return f"{table}\n{_note(rows)}\n"


def concept_tables(rows: Sequence[ResultRow]) -> str:
    """Return a Markdown table for each concept."""
    sections = []
    for concept in dict.fromkeys(row["concept"] for row in rows):
        concept_rows = [row for row in rows if row["concept"] == concept]
        sections.append(f"## {_markdown_text(concept)}\n\n{markdown_table(concept_rows)}")
    return "\n".join(sections)


def latex_table(rows: Sequence[ResultRow]) -> str:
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


def _is_read(assignment: str, row: ResultRow) -> bool:
    """Return whether a part of a variant, such as "shots=4", is among the row's settings."""
    name = assignment.partition("=")[0].strip().replace("-", "_")
    return "=" in assignment and (name in row or f"setting_{name}" in row)


def _note(rows: Sequence[ResultRow]) -> str:
    return f"Percentages. {describe_intervals(rows)}"


def _figure_columns(rows: Sequence[ResultRow]) -> list[str]:
    measured = {key for row in rows for key, value in row.items() if value is not None}
    return [key for key in _HEADINGS if key in _FIRST_COLUMNS or key in measured]


def _summary_lines(rows: Sequence[ResultRow]) -> list[list[str]]:
    columns = _figure_columns(rows)
    groups = group_rows(rows)
    unit = sampling_unit(rows)

    def figures(group: Sequence[ResultRow], suffix: str = "") -> list[str]:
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


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\*|<\[`]", r"\\\g<0>", text)
