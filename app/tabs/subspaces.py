"""The Subspaces tab: remove a part of speech or a theme from a search, with no training."""

import gradio as gr

from diet_core.data.class_names import join_class_names, name_key, normalize_name, split_class_names
from diet_core.data.dataset import Dataset, breeds_dataset
from diet_core.figures.subspace_view import SubspaceQuery, subspace_board
from diet_core.utils.progress import Work
from diet_core.words.exploration import encode_dataset
from diet_core.words.subspaces import distinct_phrases
from diet_core.words.word_lists import PARTS_OF_SPEECH, THEMES, theme_phrases

from ..serving.caches import PrivateFeatureCache
from ..serving.jobs import Job
from ..serving.lab import Visitor
from ..serving.state import Json, Place, board_state
from ..serving.trial import read_query
from .form import Form
from .page import Page, Tab, Updates, Values
from .task_panel import names_upload
from .widgets import board, list_box, markup, note, step_heading, switch

_INTRODUCTION = (
    "The model turns a text into a vector. Some directions hold more of one kind of word, such as "
    "adjectives, than of the other kinds. They form a subspace. Take it out of a search, and see "
    "what that finds. This needs only word lists, and uses the Unlearn tab's model and pictures."
)
_NO_THEME = "none"
_LISTED_PHRASES = 48
_OWN_THEME = "my own"
_KIND = "subspaces"


class SubspacesTab(Tab):
    def __init__(self, page: Page) -> None:
        earlier = set(page.form)
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                markup(note(_INTRODUCTION))
                _add_controls(page)
            with gr.Column(min_width=340):
                board(_KIND)
        query, theme, phrases = (page.blocks[name] for name in ("query", "theme", "phrases"))
        live = (name for name in page.form if name not in {*earlier, "query"})
        triggers = [query.submit, query.blur, *(page.blocks[name].change for name in live)]
        page.on(triggers, self.opened, refusal_kind=_KIND)
        page.on(theme.change, self.layout, ["theme_note"])
        page.on(phrases.input, lambda *_: {"theme": _OWN_THEME}, ["theme"])

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        phrases = theme_phrases(values["theme"]) if values["theme"] in THEMES else []
        unlisted = len(phrases[_LISTED_PHRASES:])
        listed = join_class_names(phrases[:_LISTED_PHRASES])
        return {"theme_note": note(f"{listed}, and {unlisted} more" if unlisted else listed)}

    def state(self, visitor: Visitor, place: Place) -> Json:
        return {_KIND: board_state(visitor, _KIND)}

    def opened(self, visitor: Visitor, values: Values) -> None:
        """Show the board. Once the dataset is encoded, changes are answered without queueing."""
        if values["caller"].get("tab") != _KIND:  # as when a saved form is put back
            return
        session = visitor.session
        form = Form.read(visitor, values)
        dataset, remark = _searched(form)
        settings = visitor.hosting.settings(
            {name: values[name] for name in ("model", "precision")}
            | {"space": values["projection_space"], "contrast": values["subspace-contrast"]}
            | {"method": "subspace"}  # the space and the contrast are that method's settings
        )
        query = read_query(values["query"] or "", "phrase")
        theme = values["theme"]
        phrases = theme_phrases(theme) if theme in THEMES else []
        if theme == _OWN_THEME:
            phrases = distinct_phrases(split_class_names(values["phrases"] or ""))
        choice = SubspaceQuery(
            query=query,
            contrast=settings.contrast,
            directions=max(1, int(values["subspace-directions"] or 1)),
            space=settings.space,
            parts=tuple(values["parts"]),
            theme="your theme" if theme == _OWN_THEME else theme,
            theme_directions=max(1, int(values["theme-directions"] or 1)),
            isolates=values["action"] == "isolate",
            changes_images=values["side"] == "pictures",
        )
        inputs = (dataset, query, theme, phrases, values["every_word"])
        key = (settings.model, settings.precision, settings.space, inputs)
        if session.exploration and session.exploration[0] == key:
            visitor.answer(_KIND, subspace_board(session.exploration[1], choice, remark))
            return

        def work(_: Job) -> Work[Json]:
            encoded = yield from encode_dataset(settings, *inputs, cache=PrivateFeatureCache())
            session.exploration = key, encoded
            return subspace_board(encoded, choice, remark)

        is_first = not session.exploration or session.exploration[0][0] != settings.model
        seconds = 3600 if values["every_word"] else 60 if is_first else 1
        visitor.submit(Job(work, seconds, _KIND, files=form.upload.files))


def _add_controls(page: Page) -> None:
    def slider(name: str, label: str, low: int, high: int, value: float, step: float = 1) -> None:
        page.control(name, gr.Slider(low, high, value, step=step, label=label, buttons=[]))

    step_heading(1, "The subspaces")
    slider("subspace-contrast", "λ: how much to avoid the other kinds", 0, 1, 0.5, 0.05)
    slider("subspace-directions", "k: how many directions", 1, 1024, 384)
    spaces = [("Tangent space", "tangent"), ("Euclidean", "euclidean")]
    page.control("projection_space", switch("Geometry", spaces))
    all_words = "Fit on all 140,000 words (an hour or more on a CPU)"
    page.control("every_word", gr.Checkbox(label=all_words, container=False))

    step_heading(2, "The search")
    query = gr.Textbox("grey cat", label="Phrase to search for", max_lines=1, container=False)
    page.control("query", query)
    parts = gr.CheckboxGroup(
        list(PARTS_OF_SPEECH), value=["adjective"], label="Parts of speech", container=False
    )
    page.control("parts", parts)
    page.control("action", switch("Action", [("Remove", "remove"), ("Isolate", "isolate")]))
    sides = [("In the phrase", "phrase"), ("In the pictures", "pictures")]
    page.control("side", switch("Side", sides))

    step_heading(3, "A theme")
    themes = [_NO_THEME, *THEMES, _OWN_THEME]
    theme = gr.Dropdown(themes, value="colours", label="Theme", filterable=False, container=False)
    page.control("theme", theme)
    page.name("theme_note", markup("", "theme-note"))
    page.control("phrases", list_box("Your own theme's phrases"))
    names_upload("phrases-upload", "Read phrases from a file", into="phrases", theme=_OWN_THEME)
    slider("theme-directions", "The theme's directions", 1, 256, 48)


def _searched(form: Form) -> tuple[Dataset, str]:
    """Return the images to search, and a remark if they are not just the form's collection."""
    if form.dataset:
        return form.dataset, ""
    if not form.files:
        remark = "The Unlearn tab has no pictures, so the cats and dogs are searched."
        return breeds_dataset(), remark
    name = normalize_name(form.typed_concept) or "your picture"
    others = breeds_dataset().classes.items()
    classes = {name: form.files} | {k: v for k, v in others if name_key(k) != name_key(name)}
    return Dataset(classes), f"Your pictures are searched as “{name}”, among the cats and dogs."
