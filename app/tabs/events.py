"""Connect the page's events so that they survive a lost connection.

If one of Gradio's own requests fails, it stops all events and reloads the page, and all on the
page is lost. So an event runs in the browser, where static/reconnect.js posts it to its handler's
HTTP endpoint until a whole answer comes.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, Literal

import gradio as gr

from .widgets import widget

TriggerMode = Literal["once", "always_last"]

# No spinner, no API page, and no waiting for other visitors.
_QUIET: dict[str, Any] = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "concurrency_limit": None,
}
# An event can fire before reconnect.js has loaded, or knows the session.
_WAIT_FOR_SENDER = (
    "if (!window.dietSender) await new Promise((go) => addEventListener('diet-connected', go));"
)

_event_numbers = count()


def on(
    triggers: Any,
    handler: Callable[..., Any],
    inputs: Any,
    outputs: Any,
    *,
    js: str = "(...inputs) => inputs",
    trigger_mode: TriggerMode = "once",
    through_queue: bool = False,
    **options: Any,
) -> None:
    """Connect a handler to one trigger or several, as `gr.on` does.

    Only Gradio's queue can stream, and only its requests tell ZeroGPU whose quota to use. An event
    that goes `through_queue` waits for the server before it starts, but is not sent again.
    """
    options = _QUIET | options
    if through_queue:
        hold = _in_browser(f"return dietSender.hold(inputs, {js});")
        gr.on(triggers, handler, inputs, outputs, js=hold, trigger_mode=trigger_mode, **options)
        return

    name = f"page_event_{next(_event_numbers)}"
    gr.on([], handler, inputs, outputs, api_name=name, queue=False, **options)
    # Three steps, so that a trigger reads its inputs after the answer before it is on the page.
    turns = f"dietSender.turnsOf('{name}')"
    begin = _in_browser(f"await {turns}.begin('{trigger_mode}');")
    send = _in_browser(f"return dietSender.send('{name}', inputs, {js});")
    begun = gr.on(triggers, None, js=begin, **_QUIET)
    sent = begun.then(None, inputs, outputs, js=send, **_QUIET)
    sent.then(None, js=_in_browser(f"{turns}.end();"), **_QUIET)


def add_event_sender(demo: gr.Blocks) -> None:
    """Tell reconnect.js its session. Gradio sends this itself, while there is nothing to lose."""

    def session(request: gr.Request) -> dict[str, Any]:
        return {"session": request.session_hash}

    demo.load(session, None, widget("reconnect", elem_id="reconnect"), queue=False, **_QUIET)


def _in_browser(statement: str) -> str:
    return f"async (...inputs) => {{ {_WAIT_FOR_SENDER} {statement} }}"
