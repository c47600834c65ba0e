"""The viewer's own files, and a run's report: one HTML file that opens offline."""

import html
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from diet_core.runs.record import Run
from diet_core.viewer.view import pictures_of, view_of

PLOTLY_SCRIPT = Path(str(files("plotly") / "package_data" / "plotly.min.js"))

_FOLDER = Path(__file__).parent
_SCRIPTS = ("plot.js", "cards.js", "player.js", "viewer.js")


def viewer_head() -> str:
    """The style and the scripts that define `window.Diet`. They need Plotly."""
    script = "\n".join(map(_read, _SCRIPTS))
    return f"<style>{_read('viewer.css')}</style><script>(() => {{\n{script}\n}})();</script>"


def report_html(run: Run) -> str:
    saved = {"view": view_of(run), "pictures": pictures_of(run.scene.pictures)}
    return board_html(f"forgetting {run.scene.subject}", saved)


def board_html(title: str, saved: dict[str, Any]) -> str:
    """`saved` holds pictures, and either a run's view or cards."""
    return Template(_read("report.html")).substitute(
        title=html.escape(title),
        plotly=PLOTLY_SCRIPT.read_text(encoding="utf-8"),
        head=viewer_head(),
        # A name could otherwise close the script.
        data=json.dumps(saved, allow_nan=False).replace("<", "\\u003c"),
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
