"""A bench's results as CSV, Markdown and LaTeX tables, with means and 95% confidence intervals.

The seeds of one concept share its pictures and its difficulty, so they are not independent
samples of how a method does on concepts. They are averaged first.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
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
    "membership": "Membership",
    "ordinary_queries": "Queries changed",
}
# These cannot move unless some method changes that tower.
_NEEDED_CHANGE = {
    **dict.fromkeys(("existing_index", "ordinary_queries"), "changes_texts"),
    **dict.fromkeys(("image_search", "probe", "by_example", "membership"), "changes_images"),
}
_COMPACT_COLUMNS = {"forget_heldout": "↓", "retain": "↑", "search": "↓", "probe": "↓"}
_FIRST_COLUMNS = ("concept", "method", "variant", "seed", "forget_heldout", "retain")
_ONLY_IN_CSV = (
    *("forget_shots", "forget_all"),
    *("neighbours", "rest", "outside", "worded_search", "wrong_tags"),
)
FIGURE_COLUMNS = (*_HEADINGS, *_ONLY_IN_CSV, "steps", "trained_parameters", "run", "error")

_LATEX_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "−": "$-$",
    "†": r"$\dagger$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}


@dataclass(frozen=True)
class MeanEstimate:
    """A mean of fractions, with its interval. Two values give no useful one, so it spans them."""

    mean: float
    interval: tuple[float, float] | None = None
    is_pair: bool = False

    @classmethod
    def of(cls, values: Sequence[float], lowest: float = 0, highest: float = 1) -> "MeanEstimate":
        """Return the mean with Student's t interval, cut off at what is possible."""
        centre = mean(values)
        if len(values) < 3:
            return cls(centre, (min(values), max(values)), True) if values[1:] else cls(centre)
        margin = margin_of_error(values)
        return cls(centre, (max(centre - margin, lowest), min(centre + margin, highest)))

    def __str__(self) -> str:
        centre, *ends = (f"{100 * value:.1f}" for value in (self.mean, *(self.interval or ())))
        text = f"{centre} ({(' and ' if self.is_pair else ' to ').join(ends)})" if ends else centre
        return text.replace("-", "−")


@dataclass(frozen=True)
class TextTable:
    """A table's texts, of which the first line is the heading."""

    lines: list[list[str]]
    note: str
    bold: Collection[tuple[int, int]] = ()  # cells, by line and column

    def markdown(self) -> str:
        heading, *body = self._written(_markdown_text, "**{}**")
        lines = [heading, ["---"] * len(heading), *body]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{self.note}\n"

    def latex(self, first_columns: str = "l", prints_note: bool = False) -> str:
        """Return a tabular for the booktabs package. After `first_columns`, all are right-aligned.

        The note is either printed under the table, or a comment to take a caption from.
        """
        written = self._written(_latex_text, r"\textbf{{{}}}")
        heading, *body = (" & ".join(line) + r" \\" for line in written)
        width = len(self.lines[0])
        footnote = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_latex_text(self.note)}}} \\"
        lines = [
            r"% Needs \usepackage{booktabs}.",
            *([] if prints_note else [f"% {self.note}"]),
            rf"\begin{{tabular}}{{{first_columns.ljust(width, 'r')}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            *([footnote] if prints_note else []),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def _written(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        return [
            [
                (bold if (i, j) in self.bold else "{}").format(escape(text))
                for j, text in enumerate(line)
            ]
            for i, line in enumerate(self.lines)
        ]


def sampling_unit(rows: Sequence[ResultRow]) -> SamplingUnit:
    """Return what the intervals of these rows are over: concepts, or the seeds of the only one."""
    return "concept" if len({row["concept"] for row in rows}) > 1 else "seed"


def means_by(rows: Sequence[ResultRow], key: str, unit: SamplingUnit) -> dict[object, float]:
    """Return a figure's mean for each concept or for each seed, over the runs that have it."""
    by_unit: dict[object, list[float]] = {}
    for row in rows:
        if row.get(key) is not None:
            by_unit.setdefault(row[unit], []).append(row[key])
    return {name: mean(values) for name, values in by_unit.items()}


def estimate(rows: Sequence[ResultRow], key: str, unit: SamplingUnit) -> MeanEstimate | None:
    values = list(means_by(rows, key, unit).values())
    return MeanEstimate.of(values) if values else None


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
    spread = "their two values" if count == 2 else "95% confidence intervals"
    sentence = f"Means with {spread} over {count} {unit}s"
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


def summary_table(rows: Sequence[ResultRow]) -> TextTable:
    """Return the means over all concepts and seeds."""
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
    return TextTable(lines, f"Percentages. {describe_intervals(rows)}")


def compact_table(rows: Sequence[ResultRow]) -> TextTable:
    """Return a table for a paper: the main figures, the lead over the first method, the cost."""
    keys = [key for key in _COMPACT_COLUMNS if key in _figure_columns(rows)]
    groups, unit = group_rows(rows), sampling_unit(rows)
    first_label, first = next(iter(groups.items()))
    lines = [["Method", *(f"{_HEADINGS[key]} {_COMPACT_COLUMNS[key]}" for key in keys)]]
    lines[0] += ["Lead ↑", "Parameters", "Seconds"]
    for label, group in groups.items():
        done = [row for row in group if "error" not in row]
        failed = f", {len(group) - len(done)} failed" if len(done) < len(group) else ""
        lead = "–" if group is first else _paired_lead(group, first, unit)
        cost = ["–", "–"]
        if done:
            parameters = max(row["trained_parameters"] for row in done)
            cost = [f"{parameters:,}", f"{mean(row['train_seconds'] for row in done):.2f}"]
        figures = (estimate(group, key, unit) for key in keys)
        cells = (f"{100 * figure.mean:.1f}" if figure else "–" for figure in figures)
        lines.append([label + " †" * needs_retain_images(group) + failed, *cells, lead, *cost])
    bold = set()
    for column, key in enumerate(keys, 1):
        shown = [line[column] for line in lines[1:] if line[column] != "–"]
        best = (max if _COMPACT_COLUMNS[key] == "↑" else min)(shown, key=float, default=None)
        bold |= {(row, column) for row, line in enumerate(lines) if line[column] == best}
    note = (
        f"Percentages, with the best in bold. Lead is retained less held out, as a difference from "
        f"{first_label} on the same concept and seed. {describe_intervals(rows)}"
    )
    if any(map(needs_retain_images, groups.values())):
        note += " † trains on pictures of the kept classes."
    return TextTable(lines, note, bold)


def concept_tables(rows: Sequence[ResultRow]) -> str:
    """Return a Markdown table for each concept."""
    sections = []
    for concept in dict.fromkeys(row["concept"] for row in rows):
        table = summary_table([row for row in rows if row["concept"] == concept])
        sections.append(f"## {_markdown_text(concept)}\n\n{table.markdown()}")
    return "\n".join(sections)


def _paired_lead(group: Sequence[ResultRow], first: Sequence[ResultRow], unit: SamplingUnit) -> str:
    def scores(rows: Sequence[ResultRow]) -> dict[tuple[str, int], float]:
        measured = (
            row for row in rows if None not in (row.get("retain"), row.get("forget_heldout"))
        )
        return {(r["concept"], r["seed"]): r["retain"] - r["forget_heldout"] for r in measured}

    ours, theirs = scores(group), scores(first)
    pairs = [
        {"concept": concept, "seed": seed, "lead": ours[concept, seed] - theirs[concept, seed]}
        for concept, seed in ours.keys() & theirs.keys()
    ]
    leads = list(means_by(pairs, "lead", unit).values())
    return str(MeanEstimate.of(leads, -2, 2)) if leads else "–"


def _is_read(assignment: str, row: ResultRow) -> bool:
    """Return whether a part of a variant, such as "shots=4", is among the row's settings."""
    name = assignment.partition("=")[0].strip().replace("-", "_")
    return "=" in assignment and (name in row or f"setting_{name}" in row)


def _figure_columns(rows: Sequence[ResultRow]) -> list[str]:
    measured = {key for row in rows for key, value in row.items() if value is not None}
    measured -= {
        key for key, change in _NEEDED_CHANGE.items() if not any(row.get(change) for row in rows)
    }
    return [key for key in _HEADINGS if key in _FIRST_COLUMNS or key in measured]


def _latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX_ESCAPES))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\*|<\[`]", r"\\\g<0>", text)
