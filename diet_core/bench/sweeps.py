"""A sweep: one setting at several values, and the chart of the results along it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

from diet_core.bench import tables
from diet_core.bench.tables import ResultRow
from diet_core.figures import trade_off
from diet_core.utils.errors import DietError

_PANELS = {"forget_heldout": "Concept, held out (%)", "retain": "Kept classes (%)"}
# Names stay text, and PDF fonts are TrueType, which publishers ask for.
PRINT_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42}


@dataclass(frozen=True)
class Sweep:
    setting: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        name, _, listed = text.partition("=")
        values = tuple(dict.fromkeys(listed.replace(",", " ").split()))
        setting = name.strip().replace("-", "_")
        if len(values) < 2 or "=" in listed or setting in ("method", "seed"):
            raise DietError(
                f"A sweep is one setting, other than the method or the seed, with two or more "
                f"values, as in lambda_hyp=10,20,30. “{text}” is not."
            )
        return cls(setting, values)

    def variants(self, variant: str) -> list[str]:
        """Return a variant with each of the values added to it."""
        start = f"{variant}," if "=" in variant else ""
        return [f"{start}{self.setting}={value}" for value in self.values]


def sweep_charts(rows: Sequence[ResultRow], sweep: Sweep) -> dict[str, bytes]:
    """Draw a line for each method and variant, with a band from its lowest seed to its highest."""
    import matplotlib  # slow to import
    import matplotlib.figure

    rows_at: dict[str, dict[str, list[ResultRow]]] = {}
    for value in sweep.values:
        assignment = f"{sweep.setting}={value}"
        rows_at[value] = tables.group_rows(
            [
                row | {"variant": row["variant"].removesuffix(assignment)}
                for row in rows
                if row["variant"].rpartition(",")[2] == assignment
            ]
        )
    labels = dict.fromkeys(label for groups in rows_at.values() for label in groups)
    with matplotlib.rc_context(PRINT_STYLE):
        figure = matplotlib.figure.Figure(figsize=(7, 2.8), layout="constrained")
        for axes, (key, title) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
            for index, label in enumerate(labels):
                by_value = {
                    v: _by_seed(groups.get(label, ()), key) for v, groups in rows_at.items()
                }
                _draw_line(axes, {v: seeds for v, seeds in by_value.items() if seeds}, label, index)
            low, high = axes.get_ylim()  # widened, so that a flat line does not look noisy
            axes.set(
                xlabel=sweep.setting, ylabel=title, ylim=(max(low - 2, -2), min(high + 2, 102))
            )
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
        seeds = len({row["seed"] for row in rows})
        note = f"Means over concepts. A band spans the {seeds} seeds." if seeds > 1 else "One seed."
        figure.supxlabel(note, fontsize="x-small")
        return vector_files(figure, "sweep")


def vector_files(figure: Any, stem: str) -> dict[str, bytes]:
    """Return a Matplotlib figure as a PDF and an SVG file, by their names."""
    files = {}
    for suffix in ("pdf", "svg"):
        content = io.BytesIO()
        figure.savefig(content, format=suffix, bbox_inches="tight")
        files[f"{stem}.{suffix}"] = content.getvalue()
    return files


def _by_seed(rows: Sequence[ResultRow], key: str) -> list[float]:
    return [100 * value for value in tables.means_by(rows, key, "seed").values()]


def _draw_line(axes: Any, by_value: dict[str, list[float]], label: str, index: int) -> None:
    try:
        values = sorted(by_value, key=float)
        places: list[Any] = list(map(float, values))
    except ValueError:  # the values are words
        values = places = list(by_value)
    seeds = [by_value[value] for value in values]
    colour, is_open = trade_off.method_mark(index)
    fill = "none" if is_open else "full"
    axes.plot(places, list(map(mean, seeds)), "o-", color=colour, fillstyle=fill, label=label)
    axes.fill_between(
        places, list(map(min, seeds)), list(map(max, seeds)), color=colour, alpha=0.2, lw=0
    )
