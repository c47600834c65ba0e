"""Step 3. Each control takes its name, range and help from the field of Settings."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

import gradio as gr
from gradio.components import Component

from diet_core.backbones.hardware import best_device
from diet_core.methods import METHODS, OPTIONAL_SETTINGS
from diet_core.runs.settings import BY_METHOD, Settings, has_default_rate

from .hosting import Hosting
from .widgets import QUIET, note, switch, widget

_PRESETS = {"Quick": "readout", "Paper": "all"}
_PRESET_LABELS = [("Quick: the readout", "Quick"), ("Paper: all blocks", "Paper")]
_PUBLISHED = (
    "epochs",
    "lambda_hyp",
    "lambda_ot",
    "lambda_rep",
    "brake",
    "equations",
    "epsilon",
    "margin",
    "clip_radius",
    "rank",
)
_OTHER = "other"
_FAMILIES = [("DIET", "diet"), ("Guarded", "guarded"), ("Baselines", _OTHER)]
_OTHER_METHODS = [
    (entry.title, name) for name, entry in METHODS.items() if name not in dict(_FAMILIES).values()
]
_FOLLOW_METHOD = tuple(dict.fromkeys([*BY_METHOD, *OPTIONAL_SETTINGS]))
_IN_SIGHT = (("lambda_hyp", "lambda_ot"), ("lambda_rep", "epochs"))
_SLIDER_STEPS = {
    "lambda_ot": 0.1,
    "epsilon": 0.001,
    "margin": 0.1,
    "clip_radius": 0.1,
    "contrast": 0.05,
}


class SettingsPanel:
    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        preset = "Paper" if best_device().type == "cuda" else "Quick"
        self.controls: dict[str, Any] = {}
        self.family = switch("Method", _FAMILIES)
        self.other_method = gr.Dropdown(
            _OTHER_METHODS, label="Other method", container=False, filterable=False, visible=False
        )
        self.method_note = widget("note", note(), elem_id="method-note")
        with gr.Row():
            self.preset = switch("Preset", _PRESET_LABELS, preset)
        for pair in _IN_SIGHT:
            with gr.Row():
                self.controls |= {name: _control(name, None, hosting) for name in pair}
        with gr.Accordion("More settings", open=False):
            for name, field in Settings.model_fields.items():
                if name not in self.controls and name != "method":
                    self.controls[name] = _control(name, field.description, hosting)
        self.controls["depth"].value = _PRESETS[preset]

        reset = [self.controls[name] for name in ("depth", "learning_rate", *_PUBLISHED)]
        method = [self.family, self.other_method]
        self.preset.input(_preset_values, [self.preset, *method], reset, **QUIET)
        follow = [self.other_method, self.method_note, *map(self.controls.get, _FOLLOW_METHOD)]
        gr.on([self.family.input, self.other_method.input], _method_values, method, follow, **QUIET)

    @property
    def inputs(self) -> set[Component]:
        return {self.family, self.other_method, *self.controls.values()}

    @property
    def outputs(self) -> list[Component]:
        """Those of `showing`."""
        return [
            self.family,
            self.other_method,
            self.method_note,
            self.preset,
            *self.controls.values(),
        ]

    def showing(self, settings: Settings) -> dict[Component, Any]:
        family = settings.method if settings.method in dict(_FAMILIES).values() else _OTHER
        other, method_note, *_ = _method_values(family, settings.method)
        values = settings.model_dump() | {"depth": str(settings.depth)}
        values["template"] = settings.template or ""
        # Left empty, the rate goes on following the method and the depth.
        values["learning_rate"] = "" if has_default_rate(settings) else str(settings.learning_rate)
        return {
            self.family: family,
            self.other_method: other | ({"value": settings.method} if family == _OTHER else {}),
            self.method_note: method_note,
            self.preset: "Paper" if settings.depth == "all" else "Quick",
        } | {
            control: gr.update(value=values[name], interactive=settings.entry.uses(name))
            for name, control in self.controls.items()
        }

    def read(self, values: Mapping[Component, Any]) -> Settings:
        given = {name: values[control] for name, control in self.controls.items()}
        given["method"] = _method(values[self.family], values[self.other_method])
        given = {name: v.strip() if isinstance(v, str) else v for name, v in given.items()}
        return self.hosting.settings({k: v for k, v in given.items() if v not in ("", None)})


def _method(family: str, other: str) -> str:
    return other if family == _OTHER else family


def _preset_values(preset: str, family: str, other: str) -> list[Any]:
    published = Settings(method=_method(family, other))
    return [_PRESETS[preset], "", *(getattr(published, name) for name in _PUBLISHED)]


def _method_values(family: str, other: str) -> list[Any]:
    defaults = Settings(method=_method(family, other))
    entry = defaults.entry
    words = entry.summary + " It needs pictures of the kept classes." * entry.needs_retain_pictures
    return [
        gr.update(visible=family == _OTHER),
        note("" if family == "diet" else words),
        *(
            gr.update(interactive=entry.uses(name))
            | ({"value": getattr(defaults, name)} if name in BY_METHOD else {})
            for name in _FOLLOW_METHOD
        ),
    ]


def _control(name: str, info: str | None, hosting: Hosting) -> Component:
    field = Settings.model_fields[name]
    shared: dict[str, Any] = {
        "label": field.title,
        "info": info,
        "value": getattr(hosting.settings({}), name),
    }
    shared |= {"elem_id": name, "interactive": True, "min_width": 120}
    bounds = {
        key: getattr(m, key) for m in field.metadata for key in ("ge", "le") if hasattr(m, key)
    }
    if name == "model" and hosting.is_public:
        shared |= {"info": "One of those that this server offers."}
    if name in ("model", "depth"):
        listed = hosting.models if name == "model" else ("readout", "1", "2", "4", "all")
        return gr.Dropdown(list(listed), allow_custom_value=True, **shared)
    if name == "seed":
        return gr.Number(precision=0, **shared)
    if field.annotation is bool:
        return gr.Checkbox(**shared)
    if get_origin(field.annotation) is Literal:
        return gr.Radio(list(get_args(field.annotation)), **shared)
    if bounds:
        step = _SLIDER_STEPS.get(name, 1)
        return gr.Slider(bounds["ge"], bounds["le"], step=step, buttons=[], **shared)
    return gr.Textbox(placeholder="the default", max_lines=1, **shared)
