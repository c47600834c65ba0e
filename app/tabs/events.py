"""Connect the page's events so that they survive a lost connection.

If one of Gradio's own requests fails, it stops all events and reloads the page. So an event runs
in the browser, where static/connection.js posts it to its handler's HTTP endpoint until a whole
answer comes.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, Literal

import gradio as gr

from .widgets import ServerCall, widget

TriggerMode = Literal["once", "always_last"]

# No spinner, no API page, and no waiting for other visitors.
_QUIET: dict[str, Any] = {
    "show_progress": "hidden",
    "api_visibility": "private",
    "concurrency_limit": None,
}
# An event can fire before connection.js has loaded, or knows the page's id.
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
    only_in: gr.Tab | None = None,
    **options: Any,
) -> None:
    """Connect a handler to one trigger or several, as `gr.on` does.

    Only Gradio's queue can stream, and only its requests tell ZeroGPU whose quota to use. An event
    that goes `through_queue` waits for the server before it starts, but is not sent again. One
    that is `only_in` a tab is dropped while another is open, as when a saved form is put back.
    """
    options = _QUIET | options
    if through_queue:
        hold = _once_connected(f"return dietSender.hold(inputs, {js});")
        gr.on(triggers, handler, inputs, outputs, js=hold, trigger_mode=trigger_mode, **options)
        return

    name = f"page_event_{next(_event_numbers)}"
    gr.on([], handler, inputs, outputs, api_name=name, queue=False, **options)
    # Three steps, so that a trigger reads its inputs after the answer before it is on the page.
    turns = f"dietSender.turnsOf('{name}')"
    begin = _once_connected(f"await {turns}.begin('{trigger_mode}');")
    guard = f"if (dietRouter.place.tab !== '{only_in.id}') return [];" if only_in else ""
    send = _once_connected(f"{guard} return dietSender.send('{name}', inputs, {js});")
    begun = gr.on(triggers, None, js=begin, **_QUIET)
    sent = begun.then(None, inputs, outputs, js=send, **_QUIET)
    sent.then(None, js=_once_connected(f"{turns}.end();"), **_QUIET)


def in_browser(triggers: Any, statement: str, inputs: Any = None, outputs: Any = None) -> None:
    """Connect triggers to a statement of JavaScript, which sees `inputs` and needs no server."""
    js = f"(...inputs) => {{ if (!window.dietVisitor) return []; {statement} }}"
    gr.on(triggers, None, inputs, outputs, js=js, trigger_mode="multiple", **_QUIET)


def add_connection(demo: gr.Blocks, calls: Sequence[ServerCall]) -> None:
    """Tell connection.js where to send. Gradio sends this itself, as the page loads."""
    connection = widget("connection", calls=calls, elem_id="connection")

    def addresses(request: gr.Request) -> dict[str, Any]:
        return {"page": request.session_hash, "component": connection._id}

    demo.load(addresses, None, connection, queue=False, **_QUIET)


def _once_connected(statement: str) -> str:
    return f"async (...inputs) => {{ {_WAIT_FOR_SENDER} {statement} }}"
