"""Files for a reader: an HTML report that opens offline, and the predictions as CSV."""

import base64
import csv
import html
import io
import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from diet_core.figures.cards import Card
from diet_core.figures.run_view import run_view, thumbnails
from diet_core.models.zero_shot import predictions
from diet_core.records.run import Run
from diet_core.utils.phrasing import spreadsheet_cell

PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
VIEWER_FOLDER = Path(__file__).parent / "static"
_COLUMNS = ("file", "role", "class", "before", "before_probability", "after", "after_probability")


def report_html(run: Run, first_sections: Mapping[str, Sequence[Card]] | None = None) -> str:
    """Return a finished run's report. `first_sections` holds further cards, by their heading."""
    view = run_view(run)
    view["sections"] = {**(first_sections or {}), **view["sections"]}
    saved = {"view": view, "thumbnails": thumbnails(run.metadata.images)}
    return board_html(f"forgetting {run.metadata.subject}", saved)


def board_html(title: str, saved: dict[str, Any], with_plotly: bool = True) -> str:
    """Return a page that opens offline. `saved` holds thumbnails, and a run's view or cards."""
    return Template((VIEWER_FOLDER / "report.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        plotly=PLOTLY_SCRIPT.read_text("utf-8") if with_plotly else "",
        style=inlined_style(VIEWER_FOLDER),
        modules=import_map(VIEWER_FOLDER),
        data=script_json(saved),
    )


def script_json(value: Any) -> str:
    """Return JSON for a <script> element, escaped so that no text in it can close the element."""
    return json.dumps(value, allow_nan=False).replace("<", "\\u003c")


def inlined_style(*folders: Path) -> str:
    sheets = (path for folder in folders for path in sorted(folder.glob("*.css")))
    return "\n".join(path.read_text("utf-8") for path in sheets)


def import_map(*folders: Path) -> str:
    """Return an import map of data URLs, since browsers do not load modules from file:// URLs."""
    modules = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*.js"))):
        # A data URL has no folder, so the modules find each other by their names.
        code = re.sub(r'from "\.[\w./]*/', 'from "viewer/', path.read_text("utf-8"))
        encoded = base64.b64encode(code.encode()).decode()
        modules[f"viewer/{path.name}"] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
    return json.dumps({"imports": modules})


def predictions_csv(run: Run) -> str:
    """Return each image's predicted class and its probability, before and after."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    for image, guesses in zip(run.metadata.images, predictions(run), strict=True):
        row = [image.name, image.role, run.metadata.class_names[image.label]]
        for guess in guesses:
            row += [guess.name, f"{guess.probability:.4f}"]
        table.writerow(map(spreadsheet_cell, row))
    return text.getvalue()
