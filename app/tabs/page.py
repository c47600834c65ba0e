"""What every tab is built on: one form, one way to handle an event, and one state.

The form is all that Gradio's controls say, by name. Every handler is given the visitor and the
whole form, and returns changes by name. Results never pass through Gradio: a handler puts them
into the session, and the page's scripts draw `Page.state`.
"""

import html
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import gradio as gr
from gradio.components import Component
from pydantic import FiniteFloat, TypeAdapter, ValidationError, validate_call

from diet_core.utils.errors import DietError

from ..serving.job_status import session_state
from ..serving.lab import Lab, Visitor
from ..serving.routes import Action, Place
from ..serving.state import Json
from .actions import ACTIONS
from .widgets import in_browser

Values = Mapping[str, Any]
Updates = dict[str, Any]  # each a plain value, or from `gr.update`
Handler = Callable[[Visitor, Values], Updates | Iterator[Updates] | None]
BlockT = TypeVar("BlockT")

# No spinner, and no entry on the API's page.
QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
# Calls of one handler. With more threads, a room's presses would all end late, together.
_AT_ONCE = 4


class Tab:
    """A tab. Its constructor adds its controls to the page."""

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        """Return what follows from a form that was put back, such as the controls to show."""
        return {}

    def opened(self, visitor: Visitor, values: Values) -> None:
        """Start what the tab shows without a press."""

    def state(self, visitor: Visitor, place: Place) -> Json:
        """Return what the tab's panels show, by their names."""
        return {}

    def on_every_tab(self, visitor: Visitor, place: Place, state: Json) -> Json:
        """Return the page's state, with what this tab adds to it wherever the visitor is."""
        return state


class Page:
    """The page that is being built."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.tabs: dict[str, Tab] = {}
        self.blocks: dict[str, Any] = {}
        self.form: dict[str, TypeAdapter[Any]] = {}  # what each control may say
        self.actions: dict[str, Action] = {}
        self._connections: list[Callable[[], Any]] = []
        self._caller = gr.JSON(visible=False)  # static/events.js fills it in as an event is sent
        self.add_actions(**ACTIONS)

    def add_tab(self, title: str, kind: Callable[["Page"], Tab]) -> None:
        name = title.lower()
        with gr.Tab(title, id=name) as block:
            self.tabs[name] = kind(self)
        self.on_in_browser(block.select, "opened()")
        if type(self.tabs[name]).opened is not Tab.opened:
            self.on(block.select, self.tabs[name].opened, refusing=name)

    def name(self, name: str, block: BlockT) -> BlockT:
        """Let handlers update something that is no part of the form."""
        self.blocks[name] = block
        return block

    def control(self, name: str, control: Any, says: Any = None) -> Any:
        """Make a control part of the form, which also keeps it through a reload."""
        assert name not in self.blocks, f"Two controls are called {name}."
        control.elem_id = name
        self.form[name] = TypeAdapter(says or _what_it_says(control))
        return self.name(name, control)

    def add_actions(self, **actions: Action) -> None:
        """Offer functions to the viewer's buttons. Their annotations check the arguments."""
        checked = validate_call(config={"arbitrary_types_allowed": True, "strict": True})
        self.actions |= {name: checked(action) for name, action in actions.items()}

    def on(
        self,
        triggers: Any,
        handler: Handler,
        outputs: Sequence[str] = (),
        *,
        refusing: str | None = None,
        before: str = "send(values)",
        after: str = "refresh()",
    ) -> None:
        """Handle events. A DietError goes to the board of the kind `refusing`, or to a toast.

        `before` and `after` call functions of static/page.js. A handler that yields its updates,
        as a download does, serves one visitor at a time.
        """

        def connect() -> None:
            event = gr.on(
                triggers,
                self._handling(handler, outputs, refusing),
                [self._caller, *(self.blocks[name] for name in self.form)],
                [self.blocks[name] for name in outputs],
                js=in_browser(before),
                preprocess=False,  # `checked` has clearer messages, and needs no thread each
                trigger_mode="always_last",
                concurrency_limit=1 if inspect.isgeneratorfunction(handler) else _AT_ONCE,
                **QUIET,
            )
            for ending in (event.success, event.failure):
                ending(None, js=in_browser(after), **QUIET)

        self._connections.append(connect)

    def on_press(self, triggers: Any, handler: Handler, kind: str) -> None:
        """Handle a press that starts a job of this kind, whose board answers at once."""
        self.on(
            triggers, handler, refusing=kind, before=f"press('{kind}', values)", after="pressed()"
        )

    def on_in_browser(
        self, triggers: Any, call: str, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
    ) -> None:
        """Handle events with a function of static/page.js, which needs no server."""

        def connect() -> None:
            ends = ([self.blocks[name] for name in names] for names in (inputs, outputs))
            gr.on(triggers, None, *ends, js=in_browser(call), trigger_mode="multiple", **QUIET)

        self._connections.append(connect)

    def connect(self) -> None:
        """Connect all events, now that the form is whole."""
        for connect in self._connections:
            connect()

    def checked(self, name: str, value: Any) -> Any:
        if value == "" and isinstance(self.blocks[name], gr.HTML):
            return None  # which such a component turns into text
        try:
            return self.form[name].validate_python(value, strict=True)
        except ValidationError:
            label = getattr(self.blocks[name], "label", None) or name
            raise DietError(f"{label} cannot be {ascii(value)[:60]}.") from None

    def state(self, visitor: Visitor, place: Place) -> Json:
        """Return all that a page shows of the session, for the tab that it has open."""
        if place.tab not in self.tabs:
            raise DietError(f"There is no tab called {place.tab[:40]!r}.")
        # The session first, so that a job which ends meanwhile is asked after once more.
        state = session_state(visitor) | {"panels": self.tabs[place.tab].state(visitor, place)}
        for tab in self.tabs.values():
            state = tab.on_every_tab(visitor, place, state)
        return state

    def _handling(self, handler: Handler, outputs: Sequence[str], refusing: str | None) -> Any:
        def steps(request: gr.Request, caller: Any, *said: Any) -> Iterator[Any]:
            visitor = None
            try:
                caller = caller if isinstance(caller, dict) else {}
                visitor = self.lab.visitor(caller.get("visitor"), request.request)
                visitor.session.keep_alive()
                visitor.session.refusals.pop(refusing or "", None)
                values = {
                    name: self.checked(name, v) for name, v in zip(self.form, said, strict=True)
                }
                returned = handler(visitor, values | {"caller": caller})
                for updates in returned if isinstance(returned, Iterator) else [returned or {}]:
                    yield {self.blocks[n]: updates.get(n, gr.skip()) for n in outputs} or None
            except DietError as error:
                if not (visitor and refusing):
                    raise gr.Error(html.escape(str(error)), print_exception=False) from error
                visitor.session.refuse(refusing, str(error))
                yield {self.blocks[name]: gr.skip() for name in outputs} or None

        def at_once(request: gr.Request, caller: Any, *said: Any) -> Any:
            return next(steps(request, caller, *said))

        return steps if inspect.isgeneratorfunction(handler) else at_once


def merged(*updates: Updates) -> Updates:
    """Return updates that do all of these, in order."""
    whole: Updates = {}
    for name, each in (item for own in updates for item in own.items()):
        is_update = isinstance(each, dict) and "__type__" in each
        whole[name] = whole.get(name, {}) | (each if is_update else gr.update(value=each))
    return whole


def applied(values: Values, updates: Updates) -> Values:
    """Return the form as it will be after these updates."""
    return {
        **values,
        **{n: each["value"] for n, each in merged(updates).items() if "value" in each},
    }


def _what_it_says(control: Component) -> Any:
    if isinstance(control, gr.Checkbox):
        return bool
    if isinstance(control, gr.Number | gr.Slider):
        return int | FiniteFloat | None
    one: Any = str
    if hasattr(control, "choices") and not getattr(control, "allow_custom_value", False):
        one = Literal[tuple(value for _, value in control.choices)]
    if isinstance(control, gr.CheckboxGroup) or getattr(control, "multiselect", False):
        return list[one]
    return one if one is not str and control.value is not None else one | None
