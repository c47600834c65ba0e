"""What passes between the page and its address: opening a link, making one, and leaving."""

from collections.abc import Mapping
from typing import Any

import gradio as gr

from diet_core.errors import DietError
from diet_core.evaluation.verdict import pluralize
from diet_core.reporting.viewer.comparison import changed_settings

from ..serving.lab import Lab
from .events import on
from .form import OWN
from .learn import LearnTab
from .link import Link, carried_settings
from .task_panel import Updates, Values
from .unlearn import UnlearnTab
from .widgets import widget


class AddressBar:
    """The link's box and messages. It is made before the tabs, and wired after them."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.widget = widget("address", elem_id="address")

    def wire(self, demo: gr.Blocks, tabs: gr.Tabs, unlearn: UnlearnTab, learn: LearnTab) -> None:
        self.tabs = tabs
        self.unlearn = unlearn
        self.learn = learn
        presence = widget("presence", elem_id="presence")
        on(demo.load, self._arrive, None, presence)
        # A closing page can send only a beacon, which cannot go through Gradio's queue.
        gr.api(self._leave, api_name="leave", queue=False, api_visibility="undocumented")

        inputs: set[Any] = unlearn.task.inputs | unlearn.settings.inputs | {unlearn.task.goes_on}
        on(unlearn.share.click, self._make_link, inputs, self.widget)
        outputs = [
            self.widget,
            tabs,
            learn.choice,
            *unlearn.task.outputs,
            *unlearn.settings.outputs,
        ]
        on(self.widget.submit, self._open_link, inputs | {self.widget}, outputs)

    def _arrive(self, request: gr.Request) -> dict[str, Any]:
        return {"session": self.lab.sessions.get(request.session_hash).id}

    def _leave(self, session: str) -> None:
        self.lab.sessions.close(session)

    def _make_link(self, values: Values, request: gr.Request) -> dict[str, Any]:
        form = self.unlearn.task.read(values, request)
        try:
            settings = self.unlearn.settings.read(values)
        except DietError as error:
            return {"warning": str(error)}
        link = Link(
            carried_settings(settings, self.lab.hosting.models[0]),
            form.source,
            tuple(filter(None, form.concepts)),
            None if form.names == form.other_classes() else form.names,
        )
        left_out = ""
        if form.source == OWN:
            left_out += " It leaves out your uploads."
        if values[self.unlearn.task.goes_on]:
            left_out += " It leaves out the run that yours goes on from."
        if (form.picked or {}).get("clicked") is not None:
            left_out += " The seed will choose the shots, in place of your clicks."
        return {"link": str(link), "text": f"This link carries the settings and seed.{left_out}"}

    def _open_link(self, values: Values, request: gr.Request) -> Mapping[Any, Any]:
        try:
            link = Link.parse(str((values[self.widget] or {}).get("opened", "")))
            updates: Updates = {}
            if link.settings or link.concepts or link.source or link.keep:
                settings = self.lab.hosting.settings(link.settings)
                updates |= self.unlearn.settings.showing(settings)
                form = self.unlearn.task.read(values, request)
                updates |= self.unlearn.task.showing(form, link, settings)
                shots = pluralize(settings.shots, "shot")
                summary = ", ".join(
                    filter(None, [settings.method_spec.title, shots, changed_settings(settings)])
                )
                updates[self.widget] = {"text": f"The link is filled in: {summary}. Press Unlearn."}
            if link.lesson:
                updates[self.learn.choice] = self.learn.checked(link.lesson)
        except DietError as error:
            return {self.widget: {"warning": f"This link cannot be opened. {error}"}}
        return {**updates, self.tabs: gr.Tabs(selected="Learn" if link.lesson else "Unlearn")}
