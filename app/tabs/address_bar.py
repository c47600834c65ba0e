"""What passes between the page and its address: history, links, and arriving after a reload."""

import secrets
from typing import Any

import gradio as gr

from diet_core.errors import DietError
from diet_core.evaluation.verdict import pluralize
from diet_core.lessons.catalogue import LESSONS
from diet_core.reporting.viewer.comparison import changed_settings

from ..serving.lab import Lab
from .events import in_browser, on
from .form import OWN
from .form_memory import FormMemory, Updates, Values, merged
from .learn import LearnTab
from .link import Link, carried_settings
from .unlearn import UnlearnTab
from .widgets import widget

_GO_TO_PLACE = (
    "const { tab, lesson } = dietRouter.place; "
    "return [{ __type__: 'update', selected: tab }, lesson];"
)


class AddressBar:
    """The link's box and messages. It is made before the tabs, and wired after them."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.widget = widget("address", options={"lessons": len(LESSONS)}, elem_id="address")

    def tab(self, title: str) -> gr.Tab:
        """Add a tab that has an entry in the browser's history."""
        tab = gr.Tab(title, id=title.lower())
        in_browser(tab.select, f"dietRouter.moved({{ tab: '{title.lower()}' }});")
        return tab

    def wire(self, tabs: gr.Tabs, unlearn: UnlearnTab, learn: LearnTab, memory: FormMemory) -> None:
        self.unlearn = unlearn
        self.learn = learn
        self.memory = memory
        in_browser(learn.choice.input, "dietRouter.moved({ lesson: inputs[0] });", learn.choice)
        in_browser(self.widget.select, _GO_TO_PLACE, None, [tabs, learn.choice])

        inputs: set[Any] = {*unlearn.inputs, *memory.controls.values()}
        on(unlearn.share.click, self._make_link, inputs, self.widget)
        outputs = {*memory.controls.values(), *unlearn.task.outputs, *unlearn.settings.outputs}
        on(
            self.widget.submit,
            self._arrive,
            inputs | {self.widget},
            [self.widget, *outputs],
            trigger_mode="always_last",
            preprocess=False,  # a slider that is out of range must not keep a link from opening
        )

    def _make_link(self, values: Values, request: gr.Request) -> dict[str, Any]:
        form = self.unlearn.task.read(values, request)
        try:
            settings = self.unlearn.settings.read(values)
            if form.clicked:
                settings = settings.changed(shots=len(form.clicked))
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
        if form.clicked:
            shots = pluralize(settings.shots, "shot")
            left_out += f" The seed will choose the {shots}, in place of your clicks."
        return {"link": str(link), "text": f"This link carries the settings and seed.{left_out}"}

    def _arrive(self, values: Values, request: gr.Request) -> Updates:
        """Put a saved form back, and then fill a link in over it. There may be either or both."""
        asked = values[self.widget] or {}
        updates: Updates = {}
        if saved := asked.get("saved"):
            values = {**values, **self.memory.values_in(saved)}
            updates = self.memory.restoring(values, request)
        answer: dict[str, Any] = {"arrival": secrets.token_hex(4)}
        try:
            link = Link.parse(str(asked.get("opened") or ""))
            if link.lesson:
                answer["place"] = {"tab": "learn", "lesson": self.learn.checked(link.lesson)}
            if link.settings or link.concepts or link.source or link.keep:
                is_from_lesson = bool(asked.get("isFromLesson"))
                filled, text = self._filling_in(link, values, request, is_from_lesson)
                updates = merged(updates, filled)
                answer = {"place": {"tab": "unlearn"}, "text": text} | answer
        except DietError as error:
            answer["warning"] = f"This link cannot be opened. {error}"
        return updates | {self.widget: answer}

    def _filling_in(
        self, link: Link, values: Values, request: gr.Request, is_from_lesson: bool
    ) -> tuple[Updates, str]:
        """Return the updates that show a link, and what to say. A lesson spares typed work."""
        settings = self.lab.hosting.settings(link.settings)
        form = self.unlearn.task.read(values, request)
        shots = pluralize(settings.shots, "shot")
        parts = [settings.method_spec.title, shots, changed_settings(settings)]
        summary = ", ".join(filter(None, parts))
        updates = self.unlearn.settings.showing(settings)
        if is_from_lesson and form.is_own_work:
            text = f"The lesson's settings are filled in: {summary}. Your pictures and names stay."
            return updates, text
        updates |= self.unlearn.task.showing(form, link, settings)
        return updates, f"The link is filled in: {summary}. Press Unlearn. {link.remark}".strip()
