"""Fill the form in: from the browser's copy after a reload, from a link, or from an upload."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

import gradio as gr

from diet_core.course.lessons import BY_NUMBER
from diet_core.figures.run_view import changed_settings
from diet_core.io.link import Link
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize

from ..serving.lab import Visitor
from . import settings_panel, task_panel
from .form import Form
from .page import QUIET, Page, Updates, Values, applied, merged
from .widgets import in_browser

_ANSWER = "arrival"


def add_arrival(page: Page, header: gr.HTML) -> None:
    """Connect the event that static/events.js starts on `header`, and the saving of the form."""
    names = list(page.form)
    controls = [page.blocks[name] for name in names]
    answer = page.name(_ANSWER, gr.JSON(visible=False))
    lessons = [f"lesson {number}" for number in BY_NUMBER]
    placed = ["tabs", "lesson", *lessons]
    page.on_in_browser(header.select, f"placed({len(lessons)})", outputs=placed)
    page.on(header.submit, partial(_arrive, page), [_ANSWER], before="sendArrival(values)")
    # Through the browser, as the server would rebuild each of a hundred outputs for every visitor.
    filled = {name: each for name, each in page.blocks.items() if name not in (*placed, _ANSWER)}
    filling = in_browser(f"updatesOf({json.dumps(list(filled))}, ...values)")
    listed = json.dumps(names)
    answer.change(None, answer, list(filled.values()), js=filling, **QUIET).then(
        None, [*controls, answer], js=in_browser(f"arrived({listed}, values)"), **QUIET
    )
    page.on_in_browser([each.change for each in controls], f"saveForm({listed}, values)", names)


def _arrive(page: Page, visitor: Visitor, values: Values) -> Updates:
    caller, sent = values["caller"], values
    updates = _readable(page, caller.get("saved"))
    values = applied(values, updates)
    answer: dict[str, Any] = {"turn": str(caller.get("turn"))}
    if isinstance(fragment := caller.get("fragment"), str):
        try:
            link = Link.parse(fragment if "=" in fragment else "")
            _require_known_place(page, link)
            if link.fills_the_form:
                is_from_lesson = bool(caller.get("isFromLesson"))
                filled, answer["text"] = _filling_in(link, visitor, values, is_from_lesson)
                updates, values = merged(updates, filled), applied(values, filled)
            answer["fragment"] = fragment
        except DietError as error:
            answer["warning"] = f"This link cannot be opened. {error}"
    updates = merged(updates, *(each.layout(visitor, values) for each in page.tabs.values()))
    if (tab := str(caller.get("tab"))) in page.tabs:
        try:
            page.tabs[tab].opened(visitor, applied(values, updates))
        except DietError as error:
            visitor.session.refuse(tab, str(error))
    # A value that is the same is left alone, since the visitor may have typed there meanwhile.
    for name, update in updates.items():
        if name in sent and update.get("value", ...) == sent[name]:
            del update["value"]
    return {_ANSWER: answer | {"updates": updates}}


def _readable(page: Page, saved: object) -> Updates:
    """Return the saved values that the controls can take. The server may have changed since."""
    values = {}
    for name, value in saved.items() if isinstance(saved, dict) else ():
        with suppress(DietError, KeyError):
            values[name] = page.checked(name, value)
    return values


def _require_known_place(page: Page, link: Link) -> None:
    if link.lesson and link.lesson not in BY_NUMBER:
        raise DietError(f"The lessons are numbered from 1 to {len(BY_NUMBER)}.")
    if link.tab and link.tab not in page.tabs:
        raise DietError(f"The tabs are {', '.join(page.tabs)}.")


def _filling_in(
    link: Link, visitor: Visitor, values: Values, is_from_lesson: bool
) -> tuple[Updates, str]:
    """Return the updates that show a link, and what to say. A lesson spares typed work."""
    settings = visitor.hosting.settings(link.settings).without_unread()
    parts = [settings.method_spec.title, pluralize(settings.shots, "shot")]
    summary = ", ".join(filter(None, [*parts, changed_settings(settings)]))
    updates = settings_panel.showing(settings) | {"picker": None}
    form = Form.read(visitor, values)
    if is_from_lesson and form.is_own_work:
        text = f"The lesson's settings are filled in: {summary}. Your pictures and names stay."
        return updates, text
    text = f"The link is filled in: {summary}. Press Unlearn. {link.remark}".strip()
    return updates | task_panel.showing(form, link), text
