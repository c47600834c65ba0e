"""A report: one HTML file that opens offline, with the viewer's own files in it."""

import base64
import html
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from diet_core.drawing.sheet import Sheet
from diet_core.records.run import Run
from diet_core.reporting.viewer.drawing_view import sheet_card
from diet_core.reporting.viewer.view import run_view, thumbnails

PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
VIEWER_FOLDER = Path(__file__).parent / "static"


def report_html(run: Run, drawings: Sequence[Sheet] = ()) -> str:
    """Return a finished run's report, with any pictures of its forgetting."""
    view = run_view(run)
    if drawings:
        cards = [sheet_card(f"drawing-{place}", each) for place, each in enumerate(drawings)]
        view["sections"] = {"Drawings": cards} | view["sections"]
    saved = {"view": view, "thumbnails": thumbnails(run.metadata.images)}
    return board_html(f"forgetting {run.metadata.subject}", saved)


def board_html(title: str, saved: dict[str, Any]) -> str:
    """Return a page that opens offline. `saved` holds thumbnails, and a run's view or cards."""
    return Template((VIEWER_FOLDER / "report.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        plotly=PLOTLY_SCRIPT.read_text("utf-8"),
        style=inlined_style(VIEWER_FOLDER),
        modules=import_map(VIEWER_FOLDER),
        data=script_json(saved),
    )


def script_json(value: Any) -> str:
    """Return JSON to stand in a script, which a name in it could otherwise close."""
    return json.dumps(value, allow_nan=False).replace("<", "\\u003c")


def inlined_style(*folders: Path) -> str:
    sheets = (path for folder in folders for path in sorted(folder.glob("*.css")))
    return "\n".join(path.read_text("utf-8") for path in sheets)


def import_map(*folders: Path) -> str:
    """Return the modules as data URLs, since a browser loads no module file from a disk."""
    modules = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*.js"))):
        # A data URL has no folder, so the modules find each other by their names.
        code = re.sub(r'from "\.[\w./]*/', 'from "viewer/', path.read_text("utf-8"))
        encoded = base64.b64encode(code.encode()).decode()
        modules[f"viewer/{path.name}"] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
    return json.dumps({"imports": modules})
