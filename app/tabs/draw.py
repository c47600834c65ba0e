"""The Draw tab: pictures optimised to match a prompt, before and after something is removed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import gradio as gr

from diet_core.course.recordings import DRAWING_EXAMPLES, recorded_sheet
from diet_core.data.class_names import name_key, split_class_names
from diet_core.drawing import DEFAULT_STEPS, MOST_STEPS
from diet_core.drawing.experiments import Removal, count_images, draw_forgetting, draw_removals
from diet_core.drawing.inversion import read_prompt
from diet_core.drawing.sheet import (
    NOT_DIFFUSION_NOTE,
    DrawingProgress,
    DrawingSettings,
    Panel,
    Sheet,
    png_bytes,
    sheet_card,
    sheet_image,
)
from diet_core.utils.atomic_files import npy_bytes
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress, Work, map_progress
from diet_core.words.subspaces import distinct_phrases
from diet_core.words.word_lists import THEMES

from ..serving.jobs import Job
from ..serving.lab import Visitor
from ..serving.routes import Download
from ..serving.state import Json, Part, Place, board_state
from .page import Page, Tab, Updates, Values, merged
from .stage import run_and_concept
from .widgets import board, list_box, markup, note, step_heading

_KIND = "drawing"
_THEME = "theme"
_PLAIN = "plain"
_OF_A_RUN = "run"
_OWN_THEME = "my own"
_EXPERIMENTS = [
    *((example.title, name) for name, example in DRAWING_EXAMPLES.items()),
    ("Just draw it", _PLAIN),
    ("A run, before and after", _OF_A_RUN),
]
# Example prompts, by experiment or theme. Each contains something for that theme to remove.
_PROMPTS = {name: example.prompt for name, example in DRAWING_EXAMPLES.items()} | {
    _PLAIN: "a photo of an owl",
    "painting styles": "a cubist teapot",
    "weapons": "a knight with a sword",
    "artists": DRAWING_EXAMPLES["style"].prompt,
}
_MODEL_NOTE = (
    "A prompt is drawn by the model of the Unlearn tab, under More settings. The recordings are "
    "CLIP B/32's, which draws faster than the other listed ones."
)


class DrawTab(Tab):
    def __init__(self, page: Page) -> None:
        with gr.Row(elem_classes="diet-columns"):
            with gr.Column(scale=0, min_width=320, elem_classes="diet-steps"):
                markup(note(NOT_DIFFUSION_NOTE))
                _add_controls(page)
                start = gr.Button("Draw it", variant="primary")
                markup(note(_MODEL_NOTE))
            with gr.Column(min_width=340):
                board(_KIND)
                board("examples")
        choices = [page.blocks[name].input for name in ("experiment", "drawn_theme")]
        page.on(choices, self._change, ["prompt", "drawn_theme", "drawn_phrases", "drawn run"])
        page.on_press([start.click, page.blocks["prompt"].submit], _draw, _KIND)

    def layout(self, visitor: Visitor, values: Values) -> Updates:
        has_theme = values["experiment"] == _THEME
        return {
            "drawn_theme": gr.update(visible=has_theme),
            "drawn_phrases": gr.update(visible=has_theme and values["drawn_theme"] == _OWN_THEME),
            "prompt": gr.update(visible=values["experiment"] != _OF_A_RUN),
            "drawn run": gr.update(visible=values["experiment"] == _OF_A_RUN),
        }

    def state(self, visitor: Visitor, place: Place) -> Json:
        return {
            _KIND: board_state(visitor, _KIND),
            "drawn": {"lists": run_and_concept(visitor, may_be_all=False)[0]},
            "examples": {"board": Part("examples", _recorded_board)},
        }

    def _change(self, visitor: Visitor, values: Values) -> Updates:
        """Show the experiment's controls, and its example unless the visitor has typed a prompt."""
        experiment, theme = values["experiment"], values["drawn_theme"]
        example = _PROMPTS.get(theme if experiment == _THEME and theme in _PROMPTS else experiment)
        is_typed = (values["prompt"] or "").strip() not in ("", *_PROMPTS.values())
        prompt = {"prompt": example} if example and not is_typed else {}
        return merged(self.layout(visitor, values), prompt)


def _add_controls(page: Page) -> None:
    step_heading(1, "The experiment")
    first = _EXPERIMENTS[0][1]
    experiments = gr.Radio(_EXPERIMENTS, value=first, label="Experiment", container=False)
    page.control("experiment", experiments)
    themes = gr.Dropdown(
        [*THEMES, _OWN_THEME],
        value=DRAWING_EXAMPLES[_THEME].removals[0],
        label="Theme to remove",
        filterable=False,
        container=False,
        visible=False,
    )
    page.control("drawn_theme", themes)
    page.control("drawn_phrases", list_box("Phrases to remove", visible=False))
    step_heading(2, "What to draw")
    prompt = gr.Textbox(_PROMPTS[first], label="Prompt", max_lines=1, container=False)
    page.control("prompt", prompt)
    with page.name("drawn run", gr.Column(visible=False)):
        board("drawn")
    step_heading(3, "The drawing")
    page.control("drawing_seed", gr.Number(0, label="Drawing's seed"))
    # Not a slider, which would silently change a typed number that is too large.
    page.control("steps", gr.Number(DEFAULT_STEPS, label=f"Steps, at most {MOST_STEPS}"))


def _draw(visitor: Visitor, values: Values) -> None:
    if None in (values["drawing_seed"], values["steps"]):
        raise DietError("The seed and the steps each need a number.")
    numbers = {"seed": values["drawing_seed"], "steps": values["steps"]}
    drawing: Callable[..., Work[Sheet]]
    if values["experiment"] == _OF_A_RUN:
        stored = visitor.usable(visitor.on_show)
        concept = run_and_concept(visitor, may_be_all=False)[1] or 0
        settings = DrawingSettings(model=stored.run.settings.model, **numbers)
        drawing = partial(draw_forgetting, stored.run, concept)
        images, subject = 4, (stored.id, concept)
    else:
        prompt, removals = read_prompt(values["prompt"] or ""), _removals(values)
        model = visitor.hosting.settings({"model": values["model"]}).model
        settings = DrawingSettings(model=model, precision=values["precision"], **numbers)
        drawing = partial(draw_removals, prompt, removals)
        images, subject = count_images(removals), None
    frames, seconds = visitor.lab.engine.draw(drawing, settings, images)

    def work(job: Job) -> Work[Json]:
        def show(progress: Progress) -> Progress:
            if isinstance(progress, DrawingProgress):  # so that a stopped drawing stays on show
                job.show(_board(progress.sheet))
            return progress

        sheet = yield from map_progress(frames, show)
        shown, message = _board(sheet), f"Drawn in {job.seconds:.0f} s."
        job.commit()
        visitor.reserve(_KIND, [shown, sheet])
        if subject and stored in visitor.runs:  # the run may have been removed meanwhile
            visitor.reserve(f"{_KIND} {concept}", sheet, stored.id)
            visitor.session.drawings[subject] = sheet
            message += " The run's report now includes this row."
        return shown | {"message": message}

    visitor.submit(Job(work, seconds, _KIND))


def _removals(values: Values) -> list[Removal]:
    experiment, theme = values["experiment"], values["drawn_theme"]
    if experiment == _PLAIN:
        return []
    if experiment != _THEME:
        return list(map(Removal.read, DRAWING_EXAMPLES[experiment].removals))
    if theme != _OWN_THEME:
        return [Removal.read(theme)]
    phrases = distinct_phrases(split_class_names(values["drawn_phrases"] or ""))
    # A ready-made theme's name, typed on its own, stands for its phrases.
    is_ready_made = len(phrases) == 1 and name_key(phrases[0]) in THEMES
    return [Removal.read(phrases[0]) if is_ready_made else Removal("your theme", tuple(phrases))]


def _board(sheet: Sheet) -> Json:
    def row() -> Download:
        return Download("diet-drawing.png", png_bytes(sheet_image(sheet), sheet))

    def embedding(panel: Panel) -> Download:
        name = "-".join(panel.label.split("(")[0].replace(":", "").lower().split())
        return Download(f"diet-{name}.npy", npy_bytes(panel.embedding))

    npys = {f"Embedding (.npy): {panel.label}": partial(embedding, panel) for panel in sheet.panels}
    return {"cards": [sheet_card(_KIND, sheet)], "files": {"Download the row (.png)": row, **npys}}


def _recorded_board() -> Json:
    cards = []
    for name, example in DRAWING_EXAMPLES.items():
        sheet = recorded_sheet(name)
        title = f"Recording. {example.title}: {sheet.title}"
        verdict = f"{sheet.verdict}\n{example.remark}"
        cards.append(sheet_card(name, replace(sheet, title=title, verdict=verdict)))
    return {"cards": cards}
