"""Steps 1 and 2: what to forget, and what to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import gradio as gr
from gradio.components import Component

from diet_core.config.settings import Settings
from diet_core.data import hub, limits
from diet_core.data.class_names import join_class_names, name_key
from diet_core.data.dataset import BREEDS, BREEDS_CONCEPT, breeds_dataset
from diet_core.errors import DietError
from diet_core.lessons.recordings import recorded_seed

from ..serving.lab import Lab
from ..serving.sessions import Session
from ..serving.uploads import claim_images, claim_names
from .events import on
from .form import BUILT_IN, FIRST_CONCEPTS, OWN, SOURCES, Form
from .form_memory import Remembered, Updates, Values
from .link import Link
from .settings_panel import SettingsPanel
from .widgets import list_box, note, step_heading, uploader, widget

_UPLOADS_GONE = "The server has no pictures of yours now. Upload them again."


class TaskPanel(Remembered):
    """The controls of steps 1 and 2."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        first = Form(Session(), BREEDS, BREEDS_CONCEPT, "", "", None)
        self._first_names = first.other_classes()

        step_heading(1, "What to forget")
        with gr.Row():
            self.source = gr.Dropdown(SOURCES, label="Pictures", filterable=False, min_width=120)
            self.chosen_class = gr.Dropdown(
                list(breeds_dataset().classes),
                value=BREEDS_CONCEPT,
                label="Class to forget",
                allow_custom_value=True,  # its choices differ between visitors
                min_width=120,
            )
            self.typed_concept = gr.Textbox(
                label="Concept", placeholder="what they show", visible=False, min_width=120
            )
        self.picker = widget("picker", first.picker(Settings().shots, recorded_seed()))
        self.source_note = widget("note", note(first.about_source()), elem_id="source-note")
        self.download = gr.Button("Download", size="sm", visible=False)
        buttons = {"Upload pictures or a zip": "files", "Upload a folder": "folder"}
        self.image_upload = uploader(buttons, lab.hosting.upload_bytes, elem_id="picture-upload")
        with gr.Accordion("Several concepts", open=False):
            self.more_classes = gr.Dropdown(
                list(breeds_dataset().classes),
                value=[],
                label="Also forget",
                multiselect=True,
                allow_custom_value=True,
                buttons=[],
            )
            self.goes_on = gr.Checkbox(label="Go on from the run on show, and keep it forgotten")

        with gr.Row(elem_classes="diet-heading-row"):
            step_heading(2, "What to keep")
            self.names_upload = uploader(
                {"Read names from a file": "file"}, limits.NAMES_FILE_BYTES, elem_id="names-upload"
            )
        self.names = list_box("Names to keep", "Names only", self._first_names)
        self.understood = widget("note", note(), options={"scrolls": True}, elem_id="understood")
        names = ("source", "class", "concept", "names", "picker", "more classes", "goes on")
        self.remembered = dict(zip(names, (*self._fields, self.goes_on), strict=True))

    @property
    def inputs(self) -> set[Component]:
        return set(self._fields)

    @property
    def outputs(self) -> list[Component]:
        return [*self.inputs, self.source_note, self.download, self.goes_on]

    @property
    def _fields(self) -> tuple[Component, ...]:
        """The controls, in the order of Form's fields."""
        concept = (self.source, self.chosen_class, self.typed_concept)
        return (*concept, self.names, self.picker, self.more_classes)

    def read(self, values: Values, request: gr.Request) -> Form:
        return Form(self.lab.session(request), *(values[each] for each in self._fields))

    def restoring(self, values: Values, request: gr.Request) -> Updates:
        form = self.read(values, request)
        if form.names == form.other_classes():
            form.session.suggested_names = form.names
        updates = self._open(form, values, form.more_classes or ()) | {self.names: form.names}
        if form.source == OWN and not form.session.images:
            updates[self.source_note] = note(_UPLOADS_GONE, True)
        return updates

    def showing(self, form: Form, link: Link, settings: Settings) -> Updates:
        """Return the updates that show a link's task in place of the one in `form`."""
        source = link.source or BUILT_IN
        if source not in dict(SOURCES).values():
            raise DietError(f"There are no pictures called “{source}”.")
        concept, *more = link.concepts or [FIRST_CONCEPTS.get(source, "")]
        names = link.keep or ""
        form = replace(form, source=source, chosen_class=concept, names=names, picked=None)
        if dataset := form.dataset:
            for name in link.concepts:
                dataset.images_of(name)  # refuses a class that is not there
        updates = self._open(form, {self._shots: settings.shots, self._seed: settings.seed}, more)
        updates[self.typed_concept] |= {"value": concept if source == OWN else ""}
        return {self.source: source, self.names: form.names, self.goes_on: False} | updates

    def wire(self, demo: gr.Blocks, settings: SettingsPanel) -> None:
        """Connect the events, once the settings' controls exist."""
        self._shots = settings.controls["shots"]
        self._seed = settings.controls["seed"]
        inputs = self.inputs | {self._shots, self._seed}
        latest: dict[str, Any] = {"outputs": self.outputs, "trigger_mode": "always_last"}
        on(self.source.input, self._change_source, inputs, **latest)
        on(self.chosen_class.input, self._change_class, inputs, **latest)
        on(self.more_classes.input, self._change_more_classes, inputs, **latest)
        triggers = [self._shots.change, self._seed.change]
        on(triggers, self._pick_again, inputs, self.picker, trigger_mode="always_last")
        on(self.image_upload.upload, self._take_images, inputs | {self.image_upload}, **latest)
        on(
            self.download.click,
            self._download,
            inputs,
            self.outputs,
            through_queue=True,
            concurrency_limit=1,
        )
        on(
            self.names_upload.upload,
            self._take_names,
            self.names_upload,
            [self.names, self.understood],
        )
        on(
            [demo.load, self.names.change, self.chosen_class.change, self.typed_concept.change],
            self._show_understood,
            self.inputs,
            self.understood,
            trigger_mode="always_last",
        )

    def _change_source(self, values: Values, request: gr.Request) -> Updates:
        return self._open(self.read(values, request), values)

    def _change_class(self, values: Values, request: gr.Request) -> Updates:
        return self._offer(self.read(values, request), values)

    def _change_more_classes(self, values: Values, request: gr.Request) -> Updates:
        return self._suggest_names(self.read(values, request)) or {self.names: gr.skip()}

    def _pick_again(self, values: Values, request: gr.Request) -> Any:
        return self._picker(self.read(values, request), values).get(self.picker, gr.skip())

    def _take_images(self, values: Values, request: gr.Request) -> Updates:
        form = replace(self.read(values, request), source=OWN)
        try:
            claim_images(values[self.image_upload], form.session, self.lab.hosting.upload_bytes)
        except DietError as error:
            return {self.source_note: note(str(error), True)}
        return {self.source: OWN} | self._open(form, values)

    def _download(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        form = self.read(values, request)
        try:
            for progress in hub.fetch(form.missing_download) if form.missing_download else ():
                yield {self.source_note: note(str(progress))}
        except DietError as error:
            yield {self.source_note: note(str(error), True)}
        else:
            yield {self.source: form.source} | self._open(form, values)

    def _take_names(self, upload: Any, request: gr.Request) -> Updates:
        try:
            names = claim_names(upload, self.lab.session(request))
        except DietError as error:
            return {self.understood: note(str(error), True)}
        return {self.names: join_class_names(names)}

    def _show_understood(self, values: Values, request: gr.Request) -> dict[str, Any]:
        try:
            return note(self.read(values, request).understood())
        except DietError as error:
            return note(str(error), True)

    def _open(self, form: Form, values: Values, more: Sequence[str] = ()) -> Updates:
        """Show the controls that this source needs."""
        classes = list(form.dataset.classes) if form.dataset else []
        if classes and name_key(form.chosen_class or "") not in map(name_key, classes):
            form = replace(form, chosen_class=FIRST_CONCEPTS.get(form.source, classes[0]))
        form = replace(form, more_classes=more)
        return self._offer(form, values) | {
            self.chosen_class: gr.update(
                choices=classes, value=form.chosen_class, visible=bool(classes)
            ),
            self.more_classes: gr.update(choices=classes, value=list(more), visible=bool(classes)),
            self.typed_concept: gr.update(visible=form.source == OWN and not classes),
            self.download: gr.update(visible=bool(form.missing_download)),
        }

    def _offer(self, form: Form, values: Values) -> Updates:
        return self._picker(form, values) | self._suggest_names(form)

    def _suggest_names(self, form: Form) -> Updates:
        """Fill in the other classes' names, or none for loose images, unless some were typed."""
        session = form.session
        if form.names in ("", session.suggested_names, self._first_names):
            session.suggested_names = form.other_classes()
            return {self.names: session.suggested_names}
        return {}

    def _picker(self, form: Form, values: Values) -> Updates:
        try:
            picker = form.picker(int(values[self._shots] or 1), int(values[self._seed] or 0))
        except DietError as error:
            return {self.source_note: note(str(error), True)}
        return {self.picker: picker, self.source_note: note(form.about_source())}
