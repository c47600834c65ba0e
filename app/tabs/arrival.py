"""An arrival: the event that fills in the form after a reload, a link or an upload."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

import gradio as gr

from diet_core.course.lessons import LESSONS, lesson_named
from diet_core.data.task import USUAL_SHOTS
from diet_core.figures.run_view import changed_settings
from diet_core.io.link import Link
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize, quoted_list

from ..serving.lab import Visitor
from . import settings_panel, task_panel
from .form import OWN, Form
from .page import QUIET, Page, Updates, Values, applied, merged
from .widgets import in_browser

_ANSWER = "arrival"


def add_arrival(page: Page, header: gr.HTML) -> None:
    """Connect the event that static/events.js starts on `header`, and the saving of the form."""
    names = list(page.form)
    controls = [page.blocks[name] for name in names]
    answer = page.name(_ANSWER, gr.JSON(visible=False))
    navigation = ["tabs", "lesson", *(f"lesson {name}" for name in LESSONS)]
    page.on_in_browser(
        header.select, f"placeUpdates({json.dumps(list(LESSONS))})", outputs=navigation
    )
    page.on(
        header.submit,
        partial(_arrive, page),
        [_ANSWER],
        before="sendArrival(values)",
        after_failure="arrivalEnded()",
    )
    # The browser applies the updates. Gradio's server would rebuild 100 outputs for each visitor.
    filled = {name: page.blocks[name] for name in page.blocks if name not in (*navigation, _ANSWER)}
    apply_updates = in_browser(f"updatesOf({json.dumps(list(filled))}, ...values)")
    names_json = json.dumps(names)
    answer.change(None, answer, list(filled.values()), js=apply_updates, **QUIET).then(
        None, [*controls, answer], js=in_browser(f"arrived({names_json}, values)"), **QUIET
    )
    changes = [control.change for control in controls]
    page.on_in_browser(changes, f"saveForm({names_json}, values)", names)


def _arrive(page: Page, visitor: Visitor, values: Values) -> Updates:
    caller, sent = values["caller"], values
    updates = _valid_saved_values(page, caller.get("saved"))
    values = applied(values, updates)
    answer: dict[str, Any] = {"turn": str(caller.get("turn"))}
    if isinstance(fragment := caller.get("fragment"), str):
        try:
            link = Link.parse(fragment if "=" in fragment else "")
            _require_known_place(page, link)
            if link.fills_the_form:
                filled, answer["text"] = _link_updates(link, visitor, values)
                updates, values = merged(updates, filled), applied(values, filled)
            answer["fragment"] = fragment
        except DietError as error:
            answer["warning"] = f"This link cannot be opened. {error}"
    updates = merged(updates, *(tab.layout(visitor, values) for tab in page.tabs.values()))
    if (tab_name := str(caller.get("tab"))) in page.tabs:
        try:
            page.tabs[tab_name].opened(visitor, applied(values, updates))
        except DietError as error:
            visitor.session.refuse(tab_name, str(error))
    # Unchanged values are not sent back, since the visitor may have typed over them meanwhile.
    for name, update in updates.items():
        if name in sent and update.get("value", ...) == sent[name]:
            del update["value"]
    return {_ANSWER: answer | {"updates": updates}}


def _valid_saved_values(page: Page, saved: object) -> Updates:
    """Return the saved values that the controls can take. The server may have changed since."""
    values = {}
    for name, value in saved.items() if isinstance(saved, dict) else ():
        with suppress(DietError, KeyError):
            values[name] = page.checked(name, value)
    return values


def _require_known_place(page: Page, link: Link) -> None:
    if link.lesson:
        lesson_named(link.lesson)
    if link.tab and link.tab not in page.tabs:
        raise DietError(f"The tabs are {', '.join(page.tabs)}.")


def _link_updates(link: Link, visitor: Visitor, values: Values) -> tuple[Updates, str]:
    """Return a link's updates and a message.

    A lesson's link keeps the visitor's own task. That of one of their runs brings back its upload.
    """
    caller = values["caller"]
    settings = visitor.hosting.settings(link.settings).without_unread()
    of_run, caveat = task_panel.values_of_run(visitor, caller.get("run"))
    if link.source == OWN:  # an upload that is there already may show something else
        of_run = {"upload": ""} | of_run
    form = Form.read(visitor, applied(values, of_run))
    keeps_task = bool(caller.get("isFromLesson")) and form.is_own_work
    task = {} if keeps_task else task_panel.values_for(form, link) | of_run
    if settings.shots == USUAL_SHOTS and (keeps_task or "shots" not in link.settings):
        settings = settings.changed(shots=task.get("suggested_shots", form.usual_shots))
    pictures = len(Form.read(visitor, applied(values, task)).files)
    shots = pluralize(min(settings.shots, pictures or settings.shots), "shot")
    parts = [settings.method_spec.title, shots if settings.method_spec.needs.shots else ""]
    summary = ", ".join(filter(None, [*parts, changed_settings(settings)]))
    advice = "Press Unlearn."
    if link.source == OWN and settings.method_spec.needs.shots and not of_run.get("upload"):
        advice = f"A link holds no pictures, so first upload some of {quoted_list(link.concepts)}."
    filled = "The run's settings are" if caller.get("run") else "The link is"
    text = " ".join(filter(None, [f"{filled} filled in: {summary}.", caveat, advice, link.remark]))
    if keeps_task:
        text = f"The lesson's settings are filled in: {summary}. Your pictures and names stay."
    return settings_panel.values_for(settings) | {"picker": None} | task, text
