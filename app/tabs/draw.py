"""The subspace paper's pictures, drawn by the model itself."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import gradio as gr

from diet_core.config.drawing import DEFAULT_STEPS, MOST_STEPS, DrawingSettings
from diet_core.data.class_names import split_class_names
from diet_core.drawing.prompts import read_prompt
from diet_core.evaluation.drawn_removals import count_images, draw_removals
from diet_core.lessons.drawings import EXAMPLES, recorded_sheet
from diet_core.reporting.viewer.drawing_view import OPTIMISED, sheet_card
from diet_core.subspaces.removals import Removal
from diet_core.subspaces.word_lists import THEMES

from ..serving.drawing_jobs import DRAWING
from ..serving.jobs import Job
from ..serving.lab import Lab
from .events import on
from .form_memory import Remembered, Updates, Values
from .unlearn import UnlearnTab
from .widgets import list_box, note, refusing, step_heading, widget

_THEME = "theme"
_PLAIN = "plain"
_OWN_THEME = "my own"
_EXPERIMENTS = [(each.title, name) for name, each in EXAMPLES.items()] + [("Just draw it", _PLAIN)]
# By experiment, or by theme: a prompt needs something to remove.
_PROMPTS = {name: each.prompt for name, each in EXAMPLES.items()} | {
    _PLAIN: "a photo of an owl",
    "painting styles": "a cubist teapot",
    "weapons": "a knight with a sword",
    "artists": EXAMPLES["style"].prompt,
}
_MODEL_NOTE = (
    "The model is that of the Unlearn tab, under More settings. The recordings are CLIP B/32's, "
    "which draws faster than the other listed ones."
)


class DrawTab(Remembered):
    """The Draw tab."""

    def __init__(self, tab: gr.Tab, lab: Lab, unlearn: UnlearnTab) -> None:
        self.lab = lab
        self.model = unlearn.settings.controls["model"]
        self.precision = unlearn.settings.controls["precision"]
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                widget("note", note(OPTIMISED))
                self._add_controls()
                start = gr.Button("Draw it", variant="primary")
                widget("note", note(_MODEL_NOTE))
            with gr.Column(min_width=340):
                board = widget(
                    "board", options={"kind": DRAWING, "scrolls": True}, elem_id="drawing"
                )
                examples = widget("board", elem_id="examples")

        own = [self.experiment, self.prompt, self.theme, self.phrases, self.seed, self.steps]
        self.remembered = {f"draw: {each.label}": each for each in own}
        latest: dict[str, Any] = {"trigger_mode": "always_last", "preprocess": False}
        choices = {self.experiment, self.prompt, self.theme}
        shown = [self.prompt, self.theme, self.phrases]
        on([self.experiment.input, self.theme.input], self._change, choices, shown, **latest)
        on(tab.select, _recorded_board, None, examples)
        on(
            [start.click, self.prompt.submit],
            self._draw,
            {*own, self.model, self.precision},
            board,
            through_queue=lab.hosting.is_zero_gpu,
            preprocess=False,  # DrawingSettings has the clearer message for a number out of range
        )

    def _add_controls(self) -> None:
        step_heading(1, "The experiment")
        first = _EXPERIMENTS[0][1]
        self.experiment = gr.Radio(
            _EXPERIMENTS, value=first, label="Experiment", container=False, elem_id="experiment"
        )
        self.theme = gr.Dropdown(
            [*THEMES, _OWN_THEME],
            value=EXAMPLES[_THEME].removals[0],
            label="Theme to remove",
            filterable=False,
            container=False,
            visible=False,
        )
        self.phrases = list_box("Phrases to remove", "Phrases to remove")
        self.phrases.visible = False
        step_heading(2, "The prompt")
        self.prompt = gr.Textbox(_PROMPTS[first], label="Prompt", max_lines=1, container=False)
        step_heading(3, "The drawing")
        self.seed = gr.Number(0, label="Drawing's seed", elem_id="drawing-seed")
        # Not a slider, which would silently change a typed number that is too large.
        self.steps = gr.Number(DEFAULT_STEPS, label=f"Steps, at most {MOST_STEPS}", elem_id="steps")

    def restoring(self, values: Values, request: gr.Request) -> Updates:
        has_theme = values[self.experiment] == _THEME
        return {
            self.theme: gr.update(visible=has_theme),
            self.phrases: gr.update(visible=has_theme and values[self.theme] == _OWN_THEME),
        }

    def _change(self, values: Values, request: gr.Request) -> Updates:
        """Show the experiment's controls, and its example unless the visitor has typed a prompt."""
        updates = self.restoring(values, request)
        if (values[self.prompt] or "").strip() in ("", *_PROMPTS.values()):
            experiment, theme = values[self.experiment], values[self.theme]
            has_own = experiment == _THEME and theme in _PROMPTS
            updates[self.prompt] = _PROMPTS[theme if has_own else experiment]
        return updates

    @refusing
    def _draw(self, values: Values, request: gr.Request) -> dict[str, Any]:
        prompt = read_prompt(values[self.prompt] or "")
        removals = self._removals(values)
        settings = DrawingSettings(
            model=self.lab.hosting.settings({"model": values[self.model]}).model,
            precision=values[self.precision],
            seed=values[self.seed] or 0,
            steps=DEFAULT_STEPS if values[self.steps] is None else values[self.steps],
        )
        drawing = partial(draw_removals, prompt, removals)
        work, seconds = self.lab.engine.draw(drawing, settings, count_images(removals))
        job = Job(lambda _: work, seconds, DRAWING)
        return {"job": self.lab.submit(self.lab.session(request), job).id}

    def _removals(self, values: Values) -> list[Removal]:
        experiment, theme = values[self.experiment], values[self.theme]
        if experiment == _PLAIN:
            return []
        if experiment != _THEME:
            return list(map(Removal.read, EXAMPLES[experiment].removals))
        if theme == _OWN_THEME:
            return [Removal.read(split_class_names(values[self.phrases] or ""))]
        return [Removal.read(theme)]


@cache
def _recorded_board() -> dict[str, Any]:
    cards = []
    for name, example in EXAMPLES.items():
        sheet = recorded_sheet(name)
        title = f"Recording. {example.title}: {sheet.title}"
        cards.append(sheet_card(name, replace(sheet, title=title, verdict=example.remark)))
    return {"cards": cards}
