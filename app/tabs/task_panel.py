"""Steps 1 and 2 of the Unlearn tab: what to forget, and what to keep."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import gradio as gr

from diet_core.data import hub, limits
from diet_core.data.class_names import join_class_names, name_key
from diet_core.data.class_names_file import read_class_names
from diet_core.data.dataset import BREEDS, BREEDS_CONCEPT, BY_FOLDERS, breeds_dataset
from diet_core.data.task import USUAL_SHOTS, retain_names
from diet_core.io.link import Link
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize

from ..serving.hosting import UPLOADED_FILES
from ..serving.lab import Visitor
from ..serving.sessions import Upload
from ..serving.state import Json
from ..serving.uploads import NamedPaths, Names, claim, take_images, upload_of
from .form import BUILT_IN, FIRST_CONCEPTS, OWN, SOURCES, Form
from .page import Page, Updates, Values, applied, merged
from .widgets import list_box, markup, note, panel, step_heading

_BREEDS_NOTE = "Photos: Oxford-IIIT Pet (Parkhi et al.), CC BY-SA 4.0"
_IF_ONE_CONCEPT = " If they all show one concept, upload the pictures alone, as files."
_DESK_THINGS = "book, bottle, chair, keyboard, lamp, laptop, pen, person, phone, plant"
_SEVERAL = "Several concepts"
_FOLLOW_CLASS = ["picker", "names", "suggested", "shots", "suggested_shots"]
_FOLLOW_SOURCE = ["class", "more_classes", "concept", "download", "clear", *_FOLLOW_CLASS]


def add_task_controls(page: Page) -> None:
    first_names = Form(Upload()).other_classes
    step_heading(1, "Forget these pictures")
    with gr.Row():
        narrow: Json = {"container": False, "min_width": 110}
        source = gr.Dropdown(SOURCES, label="Pictures", filterable=False, **narrow)
        page.control("source", source)
        chosen = page.control("class", _classes(BREEDS_CONCEPT, "Class to forget", **narrow))
        concept = gr.Textbox(
            label="Concept", placeholder="What do they show?", visible=False, **narrow
        )
        page.control("concept", concept)
    page.control("picker", panel("picker"), list[str] | None)
    page.name("source_note", markup(note(_BREEDS_NOTE), "source-note"))
    download = page.name("download", gr.Button("Download", size="sm", visible=False))
    bounds: Json = {"mostBytes": page.lab.hosting.upload_bytes, "mostFiles": UPLOADED_FILES}
    panel("pictureUpload", elem_id="picture-upload", **bounds)
    clear = page.name("clear", gr.Button("Start again with no pictures", size="sm", visible=False))

    with gr.Row(elem_classes="diet-heading-row"):
        step_heading(2, "Keep these names")
        names_upload("names-upload", "From a file", into="names")
    page.control("names", list_box("Names to keep", first_names))
    page.name("understood", markup("", "understood"))
    # The names and the shots that the page itself last filled in.
    page.control("suggested", gr.Textbox(first_names, visible=False))
    page.control("suggested_shots", gr.Number(USUAL_SHOTS, precision=0, visible=False))
    # The ids of the upload that is in use, and of the newest one that the form has seen.
    page.control("upload", gr.Textbox("", visible=False))
    page.control("newest_upload", gr.Textbox("", visible=False))

    page.on(source.input, _change_source, _FOLLOW_SOURCE)
    page.on(clear.click, _clear, ["upload", *_FOLLOW_SOURCE])
    page.on(chosen.input, _change_class, _FOLLOW_CLASS)
    page.on(download.click, _download, ["source_note", *_FOLLOW_SOURCE])
    page.add_actions(pictures=_take_pictures, names=_take_names)


def add_several_concepts(page: Page) -> None:
    with page.name("several", gr.Accordion(_SEVERAL, open=False)):
        more = _classes([], "Also forget", multiselect=True, buttons=[])
        page.control("more_classes", more)
        page.control("start", panel("start"), str | None)
    page.on(more.input, _suggest_names, ["names", "suggested"])


def names_upload(elem_id: str, label: str, into: str, **also: str) -> gr.HTML:
    """Add a button that reads a file of names into the control `into`. `also` sets others."""
    bounds: Json = {"mostBytes": limits.NAMES_FILE_BYTES, "mostFiles": 1}
    return panel("namesUpload", elem_id=elem_id, label=label, into=into, also=also, **bounds)


def layout(visitor: Visitor, values: Values) -> Updates:
    """Show the controls that the source needs, and switch to a new upload if there is one."""
    newest = visitor.session.newest_upload.id
    if newest in ("", values["newest_upload"]):
        return _source_layout(Form.read(visitor, values))
    updates: Updates = {"upload": newest, "newest_upload": newest, "source": OWN}
    return merged(updates, _change_source(visitor, applied(values, updates)))


def values_for(form: Form, link: Link) -> Updates:
    """Return the values that show a link's task in place of the one in `form`."""
    source = link.source or BUILT_IN
    if source not in dict(SOURCES).values():
        raise DietError(f"There are no pictures called “{source}”.")
    concept, *more = link.concepts or [FIRST_CONCEPTS.get(source, "")]
    form = replace(form, source=source, chosen_class=concept, more_classes=more)
    if dataset := form.dataset:
        concept, *more = (dataset.name_of(name) for name in (concept, *more))
        for name in link.concepts:
            dataset.images_of(name)  # refuses a class that is not there
    return {
        "source": source,
        "class": concept,
        "concept": join_class_names(link.concepts) if source == OWN else "",
        "more_classes": more,
        "names": form.other_classes if link.keep is None else link.keep,
        "suggested": form.other_classes,
        "suggested_shots": form.usual_shots,
        "picker": list(link.chosen) or None,
        "start": None,
    }


def values_of_run(visitor: Visitor, run_id: object) -> tuple[Updates, str]:
    """Return what a run's link leaves out: its upload and its start. Say if that start is gone."""
    if not isinstance(run_id, str):
        return {}, ""
    stored = visitor.stored_run(run_id)
    upload = upload_of(visitor.session, stored.task)
    updates: Updates = {"upload": upload.id} if upload else {}
    if not (start := stored.run.metadata.start):
        return updates, ""
    earlier = next((other for other in visitor.runs if other.run.result.edit is start.edit), None)
    if earlier is None:
        return updates, "The run that it went on from is not here, so this one starts afresh."
    return updates | {"start": earlier.id}, ""


def describe(visitor: Visitor, values: Values) -> Updates:
    """Return the notes that say how the form is understood, including its collapsed controls."""
    form = Form.read(visitor, values)
    visitor.session.picker = form.picker(int(values["shots"] or 0), int(values["seed"] or 0))
    try:
        kept, notices = retain_names(form.concepts, form.names)
        listed = f"{pluralize(len(kept), 'name')}: {' · '.join(kept)}"
        advice = "Type at least one name, unless the method is Mute, which can find its own."
        understood = note(" ".join([*notices, listed if kept else advice]))
    except DietError as error:
        understood = note(str(error), True)
    folded = [f"also {name}" for name in form.concepts[1:]]
    folded += ["goes on from a run"] if values["start"] else []
    several = gr.update(label=f"{_SEVERAL}: {', '.join(folded)}" if folded else _SEVERAL)
    return {"source_note": _about_source(form), "understood": understood, "several": several}


def _classes(value: Any, label: str, **attributes: Any) -> gr.Dropdown:
    """Add a list of classes. It takes any value, as its choices differ between visitors."""
    classes = list(breeds_dataset().classes)
    return gr.Dropdown(classes, value=value, label=label, allow_custom_value=True, **attributes)


def _about_source(form: Form) -> str:
    """Return a photo set's terms, or how an uploaded data set was read."""
    if hub_dataset := form.missing_download:
        return note(hub_dataset.terms)
    if form.source != OWN:
        return note(_BREEDS_NOTE if form.source == BREEDS else "")
    if not form.dataset:
        return note(form.upload.remark if form.files else "Upload pictures, or take some photos.")
    other_way = "" if form.dataset.labelled_by == BY_FOLDERS else _IF_ONE_CONCEPT
    return note(f"{form.dataset.describe()}{other_way} {form.upload.remark}".strip())


def _source_layout(form: Form) -> Updates:
    classes = [(name, name) for name in form.dataset.classes] if form.dataset else []
    return {
        "class": gr.update(choices=classes, visible=bool(classes)),
        "more_classes": gr.update(choices=classes, visible=bool(classes)),
        "concept": gr.update(visible=form.source == OWN and not classes),
        "download": gr.update(visible=bool(form.missing_download)),
        "clear": gr.update(visible=form.source == OWN and bool(form.upload.files)),
    }


def _clear(visitor: Visitor, values: Values) -> Updates:
    updates: Updates = {"upload": "", "concept": ""}
    return merged(updates, _change_source(visitor, applied(values, updates)))


def _change_source(visitor: Visitor, values: Values) -> Updates:
    form = Form.read(visitor, values)
    updates: Updates = {"more_classes": []}
    classes = list(form.dataset.classes) if form.dataset else []
    if classes and name_key(form.chosen_class) not in map(name_key, classes):
        updates["class"] = FIRST_CONCEPTS.get(form.source, classes[0])
    return merged(updates, _change_class(visitor, applied(values, updates)), _source_layout(form))


def _change_class(visitor: Visitor, values: Values) -> Updates:
    """Leave enough pictures held out for a verdict, unless the visitor has chosen the shots."""
    shots = Form.read(visitor, values).usual_shots
    is_chosen = values["shots"] != values["suggested_shots"] and not values["picker"]
    updates = {"picker": None, "suggested_shots": shots} | _suggest_names(visitor, values)
    return updates if is_chosen else updates | {"shots": shots}


def _suggest_names(visitor: Visitor, values: Values) -> Updates:
    """Fill in the other classes' names, unless some were typed."""
    form = Form.read(visitor, values)
    if form.names not in ("", values["suggested"]):
        return {}
    names = _DESK_THINGS if form.files and not form.dataset else form.other_classes
    return {"names": names, "suggested": names}


def _download(visitor: Visitor, values: Values) -> Iterator[Updates]:
    missing = Form.read(visitor, values).missing_download
    try:
        for progress in hub.fetch(missing) if missing else ():
            yield {"source_note": note(str(progress))}
    except DietError as error:
        yield {"source_note": note(str(error), True)}
    else:
        yield {"source_note": ""} | _change_source(visitor, values)


def _take_pictures(
    visitor: Visitor,
    /,
    purpose: Literal["pictures", "photos"],
    batch: str,
    names: Names,
    upload: str = "",
    newest_upload: str = "",
) -> Json:
    """Add pictures to the form's `upload`, or to a newer one that the form has not seen yet."""
    session = visitor.session

    def take(files: NamedPaths) -> Json:
        earlier = session.newest_upload
        if earlier.id == newest_upload:
            earlier = session.uploads.get(upload, Upload())
        take_images(session, files, visitor.hosting.upload_bytes, earlier, purpose == "photos")
        return {}

    return claim(visitor.session, purpose, batch, names, take)


def _take_names(visitor: Visitor, /, purpose: Literal["names"], batch: str, names: Names) -> Json:
    def take(files: NamedPaths) -> Json:
        if class_names := read_class_names(*files[0]):
            return {"text": join_class_names(class_names)}
        raise DietError(f"There are no names in {names[0]}.")

    return claim(visitor.session, purpose, batch, names, take)
