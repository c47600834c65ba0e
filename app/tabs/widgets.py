"""The page's building blocks: its theme, preconfigured Gradio components, and panels.

A panel is an empty gr.HTML, its shell, which static/page.js fills and keeps up to date.
"""

import hashlib
import html
import json
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from diet_core.course.answers import PLAYER_FOLDER
from diet_core.course.lessons import LESSONS
from diet_core.figures.report import PLOTLY_SCRIPT, VIEWER_FOLDER, inlined_style
from diet_core.io.migration import LESSONS_BY_OLD_NUMBER

from ..serving.caches import KEPT_SECONDS

# The guided first visit. Each step points at a part of the page, and may move the playback.
TOUR = [
    {
        "target": "#picker",
        "text": "This model can tell what a picture shows, by choosing among names. We want it to "
        "forget one thing. The framed pictures, called shots, are all that it trains on.",
    },
    {
        "target": "#names",
        "text": "It should go on knowing these. It gets only their names, and no picture of them. "
        "That is what makes the task hard.",
    },
    {
        "target": "#stage [data-card=disk]",
        "playback": "rewind",
        "text": "The names stand round the rim. Each picture lies in the slice of the name "
        "that it gets. Before training, all are at home.",
    },
    {
        "target": "#stage [data-card=disk]",
        "playback": "play",
        "text": "Training pulls the shots to other names. The diamonds follow, though they "
        "were never trained on. Any blue dot that moves is a side effect.",
    },
    {
        "target": "#unlearn",
        "text": "Your turn. Choose another class or take a photo, move a slider if you like, and "
        "press Unlearn. The Learn tab explains each step.",
    },
]

# Served under their paths in a checkout, so that the same imports work in a browser, Node and tsc.
_SCRIPT_FOLDERS = {
    "diet_core/figures/static": VIEWER_FOLDER,
    "diet_core/course/static": PLAYER_FOLDER,
    "app/static": Path(__file__).parents[1] / "static",
}


def script_mounts() -> list[Mount]:
    """Return the routes that serve the page's modules."""
    apps = {path: StaticFiles(directory=folder) for path, folder in _SCRIPT_FOLDERS.items()}
    return [Mount(f"/{_scripts_path()}/{path}", app) for path, app in apps.items()]


def in_browser(call: str) -> str:
    """Return an event's JavaScript. `call` calls a function of page.js, and may use `values`."""
    return f"async (...values) => (await {_page_module()}).{call}"


def panel(kind: str, *, elem_id: str | None = None, head: str = "", **options: Any) -> gr.HTML:
    """Add a panel of a kind that page.js knows. No text passes through Gradio's template."""
    shell = f"{{ element, props, watch, trigger, options: {json.dumps(options)} }}"
    return gr.HTML(
        html_template="<i hidden></i>",
        js_on_load=f"{_page_module()}.then((page) => page.mount('{kind}', {shell}));",
        head=head or None,
        apply_default_css=False,
        elem_id=elem_id,
        elem_classes="diet-panel",
    )


def board(name: str) -> gr.HTML:
    """Add a panel for the board that a tab's `state` has under this name."""
    return panel("board", elem_id=name, name=name)


def page_header(tabs: list[str]) -> gr.HTML:
    """Add the heading and the page's style. Return its panel, which fires page-wide events."""
    gr.set_static_paths([PLOTLY_SCRIPT])
    style = inlined_style(*_SCRIPT_FOLDERS.values())
    plotly = f"gradio_api/file={quote(PLOTLY_SCRIPT.as_posix())}"
    return panel(
        "header",
        elem_id="header",
        head=f"<style>{style}</style>",
        plotly=plotly,
        tour=TOUR,
        tabs=tabs,
        lessons=list(LESSONS),
        oldNumbers=LESSONS_BY_OLD_NUMBER,
    )


def page_footer(has_room: bool) -> gr.HTML:
    """Add the notice on privacy, with the button that deletes."""
    notice = (
        "Your uploads and runs are kept for this browser tab, also through a reload, and are shown "
        f"to no one else. They are deleted within {KEPT_SECONDS // 60} minutes of your last action."
    )
    if has_room:
        notice += (
            " Your predictions are counted, and the class sees your nickname, the settings that "
            "you hand in and a query that breaks an edit. Those are kept for up to a day."
        )
    return panel("privacy", elem_id="privacy", notice=notice)


def markup(content: str, elem_id: str | None = None, **attributes: Any) -> gr.HTML:
    """Add markup of our own. Users' text has to go through `note`."""
    return gr.HTML(content, js_on_load=None, apply_default_css=False, elem_id=elem_id, **attributes)


def note(text: str = "", is_warning: bool = False) -> str:
    """Return a paragraph of plain text, as the value of a `markup`."""
    kind = 'class="diet-warning" role="alert"' if is_warning else 'class="diet-caption"'
    return f'<div class="diet"><p {kind}>{html.escape(text)}</p></div>' if text else ""


def step_heading(number: int, text: str) -> gr.HTML:
    return markup(f"<h2><b>{number}</b>{text}</h2>", elem_classes="diet-step")


def switch(label: str, choices: list[tuple[str, str]], **attributes: Any) -> gr.Radio:
    """Add radio buttons in one row, with the first one selected."""
    return gr.Radio(
        choices,
        value=choices[0][1],
        label=label,
        container=False,
        elem_classes="diet-switch",
        **attributes,
    )


def list_box(label: str, value: str = "", **attributes: Any) -> gr.Textbox:
    """Add a box for text that `split_class_names` reads."""
    return gr.Textbox(
        value,
        label=label,
        placeholder=f"{label}, by line, comma or semicolon",
        lines=3,
        max_lines=3,
        container=False,
        autoscroll=False,
        **attributes,
    )


def _page_module() -> str:
    return f"import(new URL('{_scripts_path()}/app/static/page.js', document.baseURI))"


@cache
def _scripts_path() -> str:
    """Return an address that changes with the modules, so that no browser mixes two releases."""
    files = (path for folder in _SCRIPT_FOLDERS.values() for path in sorted(folder.glob("*.js")))
    return f"lab/{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:12]}"


def theme() -> gr.themes.Base:
    # System fonts: Gradio's own would be fetched from another host.
    return gr.themes.Base(
        primary_hue="slate",
        neutral_hue="gray",
        font=["Inter", "system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
        spacing_size="sm",
    ).set(
        body_background_fill="#fff",
        body_background_fill_dark="#0f1115",
        block_background_fill="transparent",
        block_background_fill_dark="transparent",
        block_border_width="0px",
        block_padding="0px",
        form_gap_width="10px",
        layout_gap="8px",
        input_placeholder_color="#6b7280",
        input_placeholder_color_dark="#aab0ba",
        body_text_color_subdued="#565c66",
        body_text_color_subdued_dark="#aab0ba",
        input_border_width="1px",
        input_padding="7px 10px",
        button_primary_background_fill="#1d2129",
        button_primary_background_fill_hover="#3a404b",
        button_primary_background_fill_dark="#e8eaed",
        button_primary_background_fill_hover_dark="#fff",
        button_primary_text_color_dark="#0f1115",
        button_large_padding="6px",
    )
