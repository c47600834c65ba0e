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

from diet_core.data import limits
from diet_core.data.passing import KEPT_SECONDS
from diet_core.errors import DietError
from diet_core.viewer.report import PLOTLY_SCRIPT, viewer_head

Given = ParamSpec("Given")
ServerCall = Callable[[dict[str, Any]], dict[str, Any]]

# For events that answer at once: no spinner, no API page, and no waiting for other visitors.
QUIET: dict[str, Any] = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "concurrency_limit": None,
}

_STATIC = Path(__file__).parent / "static"


def page_header() -> gr.HTML:
    """The heading. It carries the style and scripts, so they load however the page is launched."""
    gr.set_static_paths([PLOTLY_SCRIPT])
    plotly = f"gradio_api/file={quote(PLOTLY_SCRIPT.as_posix())}"
    scripts = [path for path in sorted(_STATIC.glob("*.js")) if path.name != "mount.js"]
    code = "\n".join(path.read_text("utf-8") for path in [*scripts, _STATIC / "mount.js"])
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
    return widget(
        "note",
        note(
            "Your uploads, and all that is made from them, are shown to no one else, and are "
            f"deleted within {KEPT_SECONDS // 60} minutes of your last action."
        ),
        elem_id="privacy",
    )


def step_heading(number: int, text: str) -> gr.HTML:
    return gr.HTML(
        f"<h2><b>{number}</b>{text}</h2>", elem_classes="diet-step", apply_default_css=False
    )


def switch(
    label: str, choices: list[tuple[str, str]], value: str | None = None, **attributes: Any
) -> gr.Radio:
    """Choices in one row. It starts on `value`, or on the first."""
    return gr.Radio(
        choices,
        value=value or choices[0][1],
        label=label,
        container=False,
        elem_classes="diet-switch",
        **attributes,
    )


def list_box(label: str, items: str, value: str | None = None) -> gr.Textbox:
    """For text that `split_names` reads."""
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
    """`kind` names a function in static/mount.js, which may use `calls` on the server."""
    tools = "element, props, watch, trigger, upload" + (", server" if calls else "")
    return gr.HTML(
        value,
        html_template="<i hidden></i>",
        js_on_load=f"(window.dietWidgets ??= []).push({{kind: '{kind}', {tools}, "
        f"options: {json.dumps(options)}}});",
        server_functions=[_exposed(call) for call in calls],
        apply_default_css=False,
        elem_classes="diet-widget",
        **attributes,
    )


def note(text: str = "", is_warning: bool = False) -> dict[str, Any]:
    """The value of a "note" widget."""
    return {"text": text, "warning": is_warning}


def refusal(error: DietError) -> dict[str, Any]:
    """The value of a stage or a board. It differs each time, so that a repeat is shown too."""
    return {"error": str(error), "attempt": secrets.token_hex(4)}


def refusing(handler: Callable[Given, dict[str, Any]]) -> Callable[Given, dict[str, Any]]:
    """For a handler whose output is a stage or a board, which then shows its DietError."""

    @functools.wraps(handler)
    def handle(*arguments: Given.args, **named: Given.kwargs) -> dict[str, Any]:
        try:
            return handler(*arguments, **named)
        except DietError as error:
            return refusal(error)

    return handle


def uploader(buttons: dict[str, str], most_bytes: int, **attributes: Any) -> gr.HTML:
    """`buttons` maps a label to "file", "files" or "folder". Its event is `upload`."""
    options = {
        "buttons": buttons,
        "mostBytes": most_bytes,
        "mostFiles": limits.UPLOADED_FILES,
    }
    return widget("uploader", options=options, **attributes)


def _exposed(call: ServerCall) -> Callable[[dict[str, Any]], JSONResponse]:
    # Given a plain dict, FastAPI would walk through every figure on the thread that serves all.
    def answer(data: dict[str, Any]) -> JSONResponse:
        try:
            return JSONResponse(call(data))
        except DietError as error:
            return JSONResponse({"state": "failed", "status": str(error)})

    answer.__name__ = call.__name__
    return answer
