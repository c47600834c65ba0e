"""The viewer's own files, and a run's report: one HTML file that opens offline."""

import html
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from diet_core.records.run import Run
from diet_core.records.sheet import Sheet
from diet_core.reporting.viewer.drawing_view import sheet_card
from diet_core.reporting.viewer.view import run_view, thumbnails

PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))

_FOLDER = Path(__file__).parent
_SCRIPTS = ("plot.js", "cards.js", "sections.js", "player.js", "viewer.js")


def viewer_head() -> str:
    """Return the style and the scripts that define `window.Diet`. They need Plotly."""
    script = "\n".join(map(_read, _SCRIPTS))
    return f"<style>{_read('viewer.css')}</style><script>(() => {{\n{script}\n}})();</script>"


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
    return Template(_read("report.html")).substitute(
        title=html.escape(title),
        plotly=PLOTLY_SCRIPT.read_text(encoding="utf-8"),
        head=viewer_head(),
        # A name could otherwise close the script.
        data=json.dumps(saved, allow_nan=False).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
