"""Our own components: a gr.HTML shell each, filled by a script in static/.

Values never pass through the shell's template, which would run users' text as code.
"""

import functools
import json
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ParamSpec
from urllib.parse import quote

import gradio as gr
from fastapi.responses import JSONResponse

from diet_core.errors import DietError
from diet_core.reporting.viewer.report import PLOTLY_SCRIPT, viewer_head

from ..serving.hosting import UPLOADED_FILES
from ..serving.ttl_cache import KEPT_SECONDS

Given = ParamSpec("Given")
ServerCall = Callable[[dict[str, Any]], dict[str, Any]]


_STATIC = Path(__file__).parents[1] / "static"


def page_header() -> gr.HTML:
    """Add the heading, which carries the style and scripts, however the page is launched."""
    gr.set_static_paths([PLOTLY_SCRIPT])
    plotly = f"gradio_api/file={quote(PLOTLY_SCRIPT.as_posix())}"
    scripts = sorted(_STATIC.glob("*.js"), key=lambda path: (path.name == "mount.js", path.name))
    code = "\n".join(path.read_text("utf-8") for path in scripts)
    style = "\n".join((_STATIC / name).read_text("utf-8") for name in ("page.css", "learn.css"))
    return gr.HTML(
        "<h1>DIET Lab</h1><p>Watch a vision-language model forget a concept, "
        "with no pictures of anything else.</p>",
        elem_id="heading",
        apply_default_css=False,
        head=f"{viewer_head()}<style>{style}</style>"
        f"<script>((plotlyAddress) => {{\n{code}\n}})({json.dumps(plotly)});</script>",
    )


def page_footer() -> gr.HTML:
    """Add the notice on privacy, with the button that deletes."""
    notice = (
        "Your uploads and runs are kept for this browser tab, also through a reload, and are shown "
        f"to no one else. They are deleted within {KEPT_SECONDS // 60} minutes of your last action."
    )
    return widget("privacy", options={"notice": notice}, elem_id="privacy")


def step_heading(number: int, text: str) -> gr.HTML:
    return gr.HTML(
        f"<h2><b>{number}</b>{text}</h2>", elem_classes="diet-step", apply_default_css=False
    )


def switch(
    label: str, choices: list[tuple[str, str]], value: str | None = None, **attributes: Any
) -> gr.Radio:
    """Add choices in one row. It starts on `value`, or on the first."""
    return gr.Radio(
        choices,
        value=value or choices[0][1],
        label=label,
        container=False,
        elem_classes="diet-switch",
        **attributes,
    )


def list_box(label: str, items: str, value: str | None = None) -> gr.Textbox:
    """Add a box for text that `split_class_names` reads."""
    return gr.Textbox(
        value,
        label=label,
        placeholder=f"{items}, by line, comma or semicolon",
        lines=3,
        max_lines=3,
        container=False,
        autoscroll=False,
    )


def widget(
    kind: str,
    value: Any = None,
    *,
    calls: Sequence[ServerCall] = (),
    options: dict[str, Any] | None = None,
    **attributes: Any,
) -> gr.HTML:
    """Add a component. `kind` names a function in static/mount.js."""
    return gr.HTML(
        value,
        html_template="<i hidden></i>",
        js_on_load=f"(window.dietWidgets ??= []).push({{kind: '{kind}', "
        f"element, props, watch, trigger, upload, options: {json.dumps(options or {})}}});",
        server_functions=[_exposed(call) for call in calls],
        apply_default_css=False,
        elem_classes="diet-widget",
        **attributes,
    )


def note(text: str = "", is_warning: bool = False) -> dict[str, Any]:
    """Return the value of a "note" widget."""
    return {"text": text, "warning": is_warning}


def refusal(error: DietError) -> dict[str, Any]:
    """Return an error for a stage or a board. It differs each time, so that a repeat shows too."""
    return {"error": str(error), "attempt": secrets.token_hex(4)}


def refusing(handler: Callable[Given, dict[str, Any]]) -> Callable[Given, dict[str, Any]]:
    """Make a handler whose output is a stage or a board show its DietError there."""

    @functools.wraps(handler)
    def handle(*arguments: Given.args, **named: Given.kwargs) -> dict[str, Any]:
        try:
            return handler(*arguments, **named)
        except DietError as error:
            return refusal(error)

    return handle


def uploader(buttons: dict[str, str], most_bytes: int, **attributes: Any) -> gr.HTML:
    """Add upload buttons. `buttons` maps a label to "file", "files" or "folder"."""
    options = {"buttons": buttons, **upload_limits(most_bytes)}
    return widget("uploader", options=options, **attributes)


def upload_limits(most_bytes: int) -> dict[str, int]:
    """Return the options that static/uploader.js checks before it sends anything."""
    return {"mostBytes": most_bytes, "mostFiles": UPLOADED_FILES}


def _exposed(call: ServerCall) -> Callable[[dict[str, Any]], JSONResponse]:
    # Given a plain dict, FastAPI would walk through every figure on the thread that serves all.
    def answer(data: dict[str, Any]) -> JSONResponse:
        try:
            return JSONResponse(call(data))
        except DietError as error:
            return JSONResponse({"state": "failed", "status": str(error)})

    answer.__name__ = call.__name__
    return answer
