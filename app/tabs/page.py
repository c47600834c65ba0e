"""The base of every tab: one form, one way to handle an event, and one state.

The form is the values of all Gradio controls, by name. Every handler gets the visitor and the whole
form, and returns updates by name. Results never pass through Gradio: a handler puts them into the
session, and the page's scripts poll `Page.state` and draw it.
"""

import html
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import gradio as gr
from gradio.components import Component
from pydantic import FiniteFloat, TypeAdapter, ValidationError, validate_call

from diet_core.utils.errors import DietError

from ..serving.jobs import error_message
from ..serving.lab import Lab, Visitor
from ..serving.routes import PageAction
from ..serving.state import Json, Place, session_state
from .widgets import in_browser

Values = Mapping[str, Any]
Updates = dict[str, Any]  # each a plain value, or from `gr.update`
EventHandler = Callable[[Visitor, Values], Updates | Iterator[Updates] | None]
BlockT = TypeVar("BlockT")

# No spinner, and no entry on the API's page.
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
# Of one handler. With more threads, a whole class's presses would all finish late, together.
_CONCURRENT_CALLS = 4


class Tab:
    """A tab. Its constructor adds its controls to the page."""

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        """Return the updates that follow from a restored form, such as which controls to show."""
        return {}

    def opened(self, visitor: Visitor, values: Values) -> None:
        """Start any work that the tab shows as soon as it opens, without a button press."""

    def state(self, visitor: Visitor, place: Place) -> Json:
        """Return what the tab's panels show, by their names."""
        return {}

    def on_every_tab(self, visitor: Visitor, place: Place, state: Json) -> Json:
        """Return the page's state, with what this tab adds to it wherever the visitor is."""
        return state


class Page:
    """The page's controls by name, its tabs, and the actions that its scripts can call."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.tabs: dict[str, Tab] = {}
        self.blocks: dict[str, Any] = {}
        self.form: dict[str, TypeAdapter[Any]] = {}  # the type of each control's value
        self.actions: dict[str, PageAction] = {}
        self._connections: list[Callable[[], Any]] = []
        self._caller = gr.JSON(visible=False)  # static/events.js fills it in as an event is sent
        self._pressed_kinds: set[str] = set()
        self.add_actions(mended=self._drop_refusals)

    def add_tab(self, title: str, make_tab: Callable[["Page"], Tab]) -> None:
        name = title.lower()
        with gr.Tab(title, id=name) as block:
            self.tabs[name] = make_tab(self)
        self.on_in_browser(block.select, "opened()")
        if type(self.tabs[name]).opened is not Tab.opened:
            self.on(block.select, self.tabs[name].opened, refusal_kind=name)

    def name(self, name: str, block: BlockT) -> BlockT:
        """Name a block that is not part of the form, so that handlers can update it."""
        self.blocks[name] = block
        return block

    def control(self, name: str, control: Any, value_type: Any = None) -> Any:
        """Make a control part of the form, which also keeps it through a reload."""
        assert name not in self.blocks, f"Two controls are called {name}."
        control.elem_id = name
        self.form[name] = TypeAdapter(value_type or _value_type(control))
        return self.name(name, control)

    def add_actions(self, **actions: PageAction) -> None:
        """Let the page's scripts call these functions. Their annotations check the arguments."""
        checked = validate_call(config={"arbitrary_types_allowed": True, "strict": True})
        self.actions |= {name: checked(action) for name, action in actions.items()}

    def on(
        self,
        triggers: Any,
        handler: EventHandler,
        outputs: Sequence[str] = (),
        *,
        refusal_kind: str | None = None,
        before: str = "send(values)",
        after: str = "refresh()",
        after_failure: str = "",
    ) -> None:
        """Handle events. A DietError is shown on the board `refusal_kind`, or else in a toast.

        `before` and `after` call functions of static/page.js, and `after_failure` may stand in for
        `after`. A handler that yields its updates, as a download does, serves one visitor at
        a time.
        """

        def connect() -> None:
            event = gr.on(
                triggers,
                self._as_gradio_function(handler, outputs, refusal_kind),
                [self._caller, *(self.blocks[name] for name in self.form)],
                [self.blocks[name] for name in outputs],
                js=in_browser(before),
                preprocess=False,  # `checked` has clearer messages, and needs no threads
                trigger_mode="always_last",
                concurrency_limit=1 if inspect.isgeneratorfunction(handler) else _CONCURRENT_CALLS,
                **QUIET,
            )
            event.success(None, js=in_browser(after), **QUIET)
            event.failure(None, js=in_browser(after_failure or after), **QUIET)

        self._connections.append(connect)

    def on_press(self, triggers: Any, handler: EventHandler, kind: str) -> None:
        """Handle a press that starts a job of this kind. Its status line reacts at once."""
        self._pressed_kinds.add(kind)
        self.on(
            triggers,
            handler,
            refusal_kind=kind,
            before=f"press('{kind}', values)",
            after="pressed()",
        )

    def on_in_browser(
        self, triggers: Any, call: str, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
    ) -> None:
        """Handle events with a function of static/page.js, which needs no server."""
        blocks = ([self.blocks[name] for name in names] for names in (inputs, outputs))
        gr.on(triggers, None, *blocks, js=in_browser(call), trigger_mode="multiple", **QUIET)

    def connect(self) -> None:
        """Connect the handlers. They take the whole form, so every control has to exist by now."""
        for connect in self._connections:
            connect()

    def checked(self, name: str, value: Any) -> Any:
        if value == "" and isinstance(self.blocks[name], gr.HTML):
            return None  # a gr.HTML turns None into empty text
        try:
            return self.form[name].validate_python(value, strict=True)
        except ValidationError:
            label = getattr(self.blocks[name], "label", None) or name
            raise DietError(f"{label} cannot be {ascii(value)[:60]}.") from None

    def state(self, visitor: Visitor, place: Place) -> Json:
        """Return all that a page shows of the session, for the tab that it has open."""
        if place.tab not in self.tabs:
            raise DietError(f"There is no tab called {place.tab[:40]!r}.")
        # Read the session first, so that the page polls again soon if a job ends meanwhile.
        state = session_state(visitor) | {"panels": self.tabs[place.tab].state(visitor, place)}
        for tab in self.tabs.values():
            state = tab.on_every_tab(visitor, place, state)
        return state

    def _drop_refusals(self, visitor: Visitor, /) -> None:
        """Forget why presses were refused, since the form that they had has changed."""
        for kind in self._pressed_kinds:
            visitor.session.refusals.pop(kind, None)

    def _as_gradio_function(
        self, handler: EventHandler, outputs: Sequence[str], refusal_kind: str | None
    ) -> Any:
        def steps(request: gr.Request, caller: Any, *inputs: Any) -> Iterator[Any]:
            visitor = None
            try:
                caller = caller if isinstance(caller, dict) else {}
                visitor = self.lab.visitor(caller.get("visitor"), request.request)
                visitor.session.keep_alive()
                visitor.session.event_request = request
                visitor.session.refusals.pop(refusal_kind or "", None)
                named = zip(self.form, inputs, strict=True)
                values = {name: self.checked(name, value) for name, value in named}
                returned = handler(visitor, values | {"caller": caller})
                for updates in returned if isinstance(returned, Iterator) else [returned or {}]:
                    yield {self.blocks[n]: updates.get(n, gr.skip()) for n in outputs} or None
            except (DietError, OSError) as error:
                message = error_message(error)
                if not (visitor and refusal_kind):
                    raise gr.Error(html.escape(message), print_exception=False) from error
                visitor.session.refuse(refusal_kind, message)
                yield {self.blocks[name]: gr.skip() for name in outputs} or None

        def at_once(request: gr.Request, caller: Any, *inputs: Any) -> Any:
            return next(steps(request, caller, *inputs))

        return steps if inspect.isgeneratorfunction(handler) else at_once


def merged(*updates: Updates) -> Updates:
    """Combine updates, as `gr.update` dictionaries. Where they conflict, the later one wins."""
    combined: Updates = {}
    for name, change in (item for group in updates for item in group.items()):
        is_update = isinstance(change, dict) and "__type__" in change
        combined[name] = combined.get(name, {}) | (change if is_update else gr.update(value=change))
    return combined


def applied(values: Values, updates: Updates) -> Values:
    """Return the form as it will be after these updates."""
    changes = merged(updates).items()
    return {**values, **{name: change["value"] for name, change in changes if "value" in change}}


def _value_type(control: Component) -> Any:
    if isinstance(control, gr.Checkbox):
        return bool
    if isinstance(control, gr.Number | gr.Slider):
        return int | FiniteFloat | None
    item: Any = str
    if hasattr(control, "choices") and not getattr(control, "allow_custom_value", False):
        item = Literal[tuple(value for _, value in control.choices)]
    if isinstance(control, gr.CheckboxGroup) or getattr(control, "multiselect", False):
        return list[item]
    return item if item is not str and control.value is not None else item | None
