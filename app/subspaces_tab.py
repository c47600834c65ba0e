"""Forgetting from words alone: parts of speech and themes as subspaces."""

from typing import Any

import gradio as gr

from diet_core.data import limits
from diet_core.data.collection import built_in_collection
from diet_core.data.names import join_names, split_names
from diet_core.errors import DietError
from diet_core.runs.record import Progress
from diet_core.words.lists import PARTS_OF_SPEECH, THEMES, theme_phrases

from .feed import Feed
from .jobs import Job, Work
from .lab import Lab
from .task_panel import Values
from .unlearn_tab import UnlearnTab
from .uploads import claim_names
from .widgets import (
    QUIET,
    list_box,
    note,
    refusal,
    refusing,
    step_heading,
    switch,
    uploader,
    widget,
)

_INTRODUCTION = (
    "No training and no pictures: lists of words give a subspace in closed form, on the sphere. "
    "The model and the collection are those of the Unlearn tab."
)
_NO_THEME, _OWN_THEME = "none", "my own"
_KIND = "subspaces"


class SubspacesTab:
    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab, self.unlearn = lab, unlearn
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                widget("note", note(_INTRODUCTION))
                self._add_subspace_controls()
                self._add_search_controls()
                phrase_upload = self._add_theme_controls()
            with gr.Column(min_width=340):
                board = widget("board", calls=Feed(lab).job_calls, elem_id="subspaces")

        live: list[Any] = [self.contrast, self.directions, self.space, self.all_words, self.parts]
        live += [self.action, self.side, self.theme, self.theme_directions]
        inputs = unlearn.inputs | {*live, self.query, self.phrases}
        filled = [self.phrases, self.theme, board]
        phrase_upload.upload(self._take_phrases, phrase_upload, filled, **QUIET)
        self.theme.input(_phrases_of, self.theme, self.phrases, **QUIET)
        self.phrases.input(lambda: _OWN_THEME, None, self.theme, **QUIET)
        triggers = [tab.select, self.query.submit, self.query.blur, self.phrases.change]
        triggers += [control.change for control in live]
        gr.on(triggers, self._show, inputs, board, trigger_mode="always_last", **QUIET)

    def _add_subspace_controls(self) -> None:
        step_heading(1, "The subspaces")
        self.contrast = _slider("λ: avoid the other words", "subspace-contrast", 0, 1, 0.5, 0.05)
        self.directions = _slider("k: directions", "subspace-directions", 1, 1024, 384)
        spaces = [("Tangent space", "tangent"), ("Euclidean", "euclidean")]
        self.space = switch("Geometry", spaces)
        self.all_words = gr.Checkbox(
            label="Fit on all 140,000 words (an hour or more on a CPU)", container=False
        )

    def _add_search_controls(self) -> None:
        step_heading(2, "The search")
        self.query = gr.Textbox(
            "red bird", label="Phrase to search for", max_lines=1, container=False
        )
        self.parts = gr.CheckboxGroup(
            list(PARTS_OF_SPEECH),
            value=["adjective", "noun"],
            label="Parts of speech",
            container=False,
        )
        self.action = switch("Action", [("Remove", "remove"), ("Isolate", "isolate")])
        self.side = switch("Side", [("In the phrase", "phrase"), ("In the pictures", "pictures")])

    def _add_theme_controls(self) -> gr.HTML:
        step_heading(3, "A theme")
        self.theme = gr.Dropdown(
            [_NO_THEME, *THEMES, _OWN_THEME], label="Theme", filterable=False, container=False
        )
        self.phrases = list_box("The theme's phrases", "Phrases")
        upload = uploader(
            {"Read phrases from a file": "file"}, limits.NAMES_FILE_BYTES, elem_id="phrases-upload"
        )
        self.theme_directions = _slider("k of the theme", "theme-directions", 1, 256, 16)
        return upload

    def _take_phrases(self, upload: Any, request: gr.Request) -> list[Any]:
        try:
            phrases = claim_names(upload, self.lab.visitors.of(request.session_hash))
        except DietError as error:
            return [gr.skip(), gr.skip(), refusal(error)]
        return [join_names(phrases), _OWN_THEME, gr.skip()]

    @refusing
    def _show(self, values: Values, request: gr.Request) -> dict[str, Any]:
        """Once the material is there, a slider is answered at once, and waits behind no run."""
        from diet_core.viewer.subspace_view import Choice, subspace_board
        from diet_core.words.exploring import gather
        from diet_core.words.fitting import distinct_phrases

        form = self.unlearn.task.read(values, request)
        visitor, collection = form.visitor, form.collection or built_in_collection()
        settings = self.unlearn.settings.read(values).changed(
            space=values[self.space], contrast=values[self.contrast]
        )
        query, theme = " ".join((values[self.query] or "").split()), values[self.theme]
        if not 0 < len(query) <= limits.NAME_CHARACTERS:
            raise DietError(f"Type a phrase of up to {limits.NAME_CHARACTERS} characters.")
        phrases = theme_phrases(theme) if theme in THEMES else []
        if theme == _OWN_THEME:
            phrases = distinct_phrases(split_names(values[self.phrases] or ""))
        choice = Choice(
            query=query,
            contrast=settings.contrast,
            directions=max(1, int(values[self.directions] or 1)),
            space=settings.space,
            parts=tuple(values[self.parts]),
            theme="your theme" if theme == _OWN_THEME else theme,
            theme_directions=max(1, int(values[self.theme_directions] or 1)),
            isolates=values[self.action] == "isolate",
            changes_pictures=values[self.side] == "pictures",
        )
        needs = (collection, query, phrases, values[self.all_words])
        key = (settings.model, settings.precision, settings.space, needs)
        if visitor.exploring and visitor.exploring[0] == key:
            visitor.cancel(_KIND)
            return subspace_board(visitor.exploring[1], choice)

        def work(_: Job) -> Work:
            yield Progress("Starting the engine")
            material = yield from gather(settings, *needs)
            visitor.exploring = key, material
            return subspace_board(material, choice)

        is_first = not visitor.exploring or visitor.exploring[0][0] != settings.model
        job = Job(work, 3600 if values[self.all_words] else 60 if is_first else 1, _KIND)
        return {"job": self.lab.submit(visitor, job).id}


def _phrases_of(theme: str) -> Any:
    return join_names(theme_phrases(theme)) if theme in THEMES else gr.skip()


def _slider(label: str, name: str, low: int, high: int, value: float, step: float = 1) -> gr.Slider:
    return gr.Slider(low, high, value, step=step, label=label, elem_id=name, buttons=[])
