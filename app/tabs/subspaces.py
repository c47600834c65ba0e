"""Forgetting from words alone: parts of speech and themes as subspaces."""

from typing import Any

import gradio as gr

from diet_core.data import limits
from diet_core.data.class_names import join_class_names, name_key, normalize_name, split_class_names
from diet_core.data.dataset import Dataset, breeds_dataset
from diet_core.errors import DietError
from diet_core.progress import Work
from diet_core.reporting.viewer.subspace_view import SubspaceQuery, subspace_board
from diet_core.subspaces.exploration import encode_dataset
from diet_core.subspaces.fitting import distinct_phrases
from diet_core.subspaces.word_lists import PARTS_OF_SPEECH, THEMES, theme_phrases

from ..serving.jobs import Job
from ..serving.lab import Lab
from ..serving.private_cache import PrivateFeatureCache
from ..serving.uploads import claim_names
from .events import on
from .form import Form
from .form_memory import Remembered, Values
from .unlearn import UnlearnTab
from .widgets import list_box, note, refusal, refusing, step_heading, switch, uploader, widget

_INTRODUCTION = (
    "No training and no pictures: lists of words give a subspace in closed form, on the sphere. "
    "The model and the collection are those of the Unlearn tab."
)
_NO_THEME = "none"
_LISTED_PHRASES = 48
_OWN_THEME = "my own"
_KIND = "subspaces"


class SubspacesTab(Remembered):
    """The Subspaces tab."""

    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab = lab
        self.unlearn = unlearn
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                widget("note", note(_INTRODUCTION))
                self._add_subspace_controls()
                self._add_search_controls()
                phrase_upload = self._add_theme_controls()
            with gr.Column(min_width=340):
                board = widget("board", elem_id="subspaces")

        live: list[Any] = [self.contrast, self.directions, self.space, self.all_words, self.parts]
        live += [self.action, self.side, self.theme, self.theme_directions, self.phrases]
        self.remembered = {f"subspaces: {each.label}": each for each in (*live, self.query)}
        on(
            phrase_upload.upload,
            self._take_phrases,
            phrase_upload,
            [self.phrases, self.theme, board],
        )
        on(self.phrases.input, lambda: _OWN_THEME, None, self.theme)
        on(self.theme.change, _theme_note, self.theme, self.theme_note, trigger_mode="always_last")
        triggers = [tab.select, self.query.submit, self.query.blur]
        triggers += [control.change for control in live]
        inputs = unlearn.inputs | {*live, self.query}
        on(triggers, self._show, inputs, board, trigger_mode="always_last", only_in=tab)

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
            "grey cat", label="Phrase to search for", max_lines=1, container=False
        )
        self.parts = gr.CheckboxGroup(
            list(PARTS_OF_SPEECH),
            value=["adjective"],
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
        self.theme_note = widget("note", note(), elem_id="theme-note")
        self.phrases = list_box("Your own theme's phrases", "Your own theme's phrases")
        upload = uploader(
            {"Read phrases from a file": "file"}, limits.NAMES_FILE_BYTES, elem_id="phrases-upload"
        )
        self.theme_directions = _slider("k of the theme", "theme-directions", 1, 256, 16)
        return upload

    def _take_phrases(self, upload: Any, request: gr.Request) -> list[Any]:
        try:
            phrases = claim_names(upload, self.lab.session(request))
        except DietError as error:
            return [gr.skip(), gr.skip(), refusal(error)]
        return [join_class_names(phrases), _OWN_THEME, gr.skip()]

    @refusing
    def _show(self, values: Values, request: gr.Request) -> dict[str, Any]:
        """Return the board. Once the dataset is encoded, a slider waits behind no run."""
        form = self.unlearn.task.read(values, request)
        session = form.session
        dataset, remark = _searched(form)
        settings = self.unlearn.settings.read(values).changed(
            space=values[self.space], contrast=values[self.contrast]
        )
        query = " ".join((values[self.query] or "").split())
        theme = values[self.theme]
        if not 0 < len(query) <= limits.NAME_CHARACTERS:
            raise DietError(f"Type a phrase of up to {limits.NAME_CHARACTERS} characters.")
        phrases = theme_phrases(theme) if theme in THEMES else []
        if theme == _OWN_THEME:
            phrases = distinct_phrases(split_class_names(values[self.phrases] or ""))
        choice = SubspaceQuery(
            query=query,
            contrast=settings.contrast,
            directions=max(1, int(values[self.directions] or 1)),
            space=settings.space,
            parts=tuple(values[self.parts]),
            theme="your theme" if theme == _OWN_THEME else theme,
            theme_directions=max(1, int(values[self.theme_directions] or 1)),
            isolates=values[self.action] == "isolate",
            changes_images=values[self.side] == "pictures",
        )
        needs = (dataset, query, phrases, values[self.all_words])
        key = (settings.model, settings.precision, settings.space, needs)
        if session.exploration and session.exploration[0] == key:
            session.cancel(_KIND)
            return subspace_board(session.exploration[1], choice, remark)

        def work(_: Job) -> Work[dict[str, Any]]:
            encoded = yield from encode_dataset(settings, *needs, cache=PrivateFeatureCache())
            session.exploration = key, encoded
            return subspace_board(encoded, choice, remark)

        is_first = not session.exploration or session.exploration[0][0] != settings.model
        seconds = 60 if is_first else 1
        job = Job(work, 3600 if values[self.all_words] else seconds, _KIND)
        return {"job": self.lab.submit(session, job).id}


def _searched(form: Form) -> tuple[Dataset, str]:
    """Return the images to search, and a remark if they are not just the form's collection."""
    if form.dataset:
        return form.dataset, ""
    form.require_images()
    name = normalize_name(form.concept) or "your picture"
    others = breeds_dataset().classes.items()
    classes = {name: form.files} | {k: v for k, v in others if name_key(k) != name_key(name)}
    return Dataset(classes), f"Your pictures are searched as “{name}”, among the cats and dogs."


def _theme_note(theme: str) -> dict[str, Any]:
    phrases = theme_phrases(theme) if theme in THEMES else []
    unlisted = len(phrases[_LISTED_PHRASES:])
    listed = join_class_names(phrases[:_LISTED_PHRASES])
    return note(f"{listed}, and {unlisted} more" if unlisted else listed)


def _slider(label: str, name: str, low: int, high: int, value: float, step: float = 1) -> gr.Slider:
    return gr.Slider(low, high, value, step=step, label=label, elem_id=name, buttons=[])
