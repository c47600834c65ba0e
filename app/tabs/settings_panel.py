"""Step 3. Each control takes its label, range and help from the declaration of its setting."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

import gradio as gr
from gradio.components import Component
from pydantic.fields import FieldInfo

from diet_core.config.hyperparameters import field_title
from diet_core.config.model_names import LISTED_MODELS
from diet_core.config.registry import TRAINING_SETTINGS, hyperparameter_fields
from diet_core.config.settings import Settings
from diet_core.methods import METHODS
from diet_core.models.hardware import best_device

from ..serving.hosting import Hosting
from .events import on
from .widgets import note, switch, widget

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
_FAMILIES = {"diet": "DIET", "guarded": "Guarded", _OTHER: "Baselines"}
_IN_SIGHT = (("lambda_hyp", "lambda_ot"), ("lambda_rep", "epochs"))
# Their values are set again when the method changes.
_FOLLOW_METHOD = (*TRAINING_SETTINGS, "rank")


class SettingsPanel:
    """The controls of step 3."""

    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        preset = "Paper" if best_device().type == "cuda" else "Quick"
        self.family = switch("Method", [(title, name) for name, title in _FAMILIES.items()])
        others = [(spec.title, name) for name, spec in METHODS.items() if name not in _FAMILIES]
        self.other_method = gr.Dropdown(
            others, label="Other method", container=False, filterable=False, visible=False
        )
        self.method_note = widget("note", note(), elem_id="method-note")
        with gr.Row():
            self.preset = switch("Preset", _PRESET_LABELS, preset)
        self._add_plugin_controls()
        self._add_built_in_controls()
        self.controls["depth"].value = _PRESETS[preset]

        reset = [self.controls[name] for name in ("depth", "learning_rate", *_PUBLISHED)]
        method = [self.family, self.other_method]
        on(self.preset.input, _preset_values, [self.preset, *method], reset)
        triggers = [self.family.input, self.other_method.input]
        on(triggers, self._change_method, method, self.outputs)

    def _add_plugin_controls(self) -> None:
        """Give each plug-in controls of its own, as its names may mean something else in DIET."""
        self.plugin_controls: dict[str, dict[str, Any]] = {}
        for method, spec in METHODS.items():
            if not spec.is_built_in:
                self.plugin_controls[method] = {
                    name: _control(
                        name, declared, declared.default, elem_id=f"{method}-{name}", visible=False
                    )
                    for name, declared in spec.hyperparameters.model_fields.items()
                }

    def _add_built_in_controls(self) -> None:
        fields = Settings.model_fields | hyperparameter_fields(built_in_only=True)
        defaults = self.hosting.settings({}).model_dump()
        self.controls: dict[str, Any] = {}
        for pair in _IN_SIGHT:
            with gr.Row():
                for name in pair:
                    self.controls[name] = _control(name, fields[name], defaults[name], info=None)
        with gr.Accordion("More settings", open=False):
            for name, declared in fields.items():
                if name in self.controls or name == "method":
                    continue
                options: dict[str, Any] = {}
                if name == "model":
                    options["choices"] = [
                        (LISTED_MODELS.get(model, model), model) for model in self.hosting.models
                    ]
                    if self.hosting.is_public:
                        options["info"] = "One of those that this server offers."
                elif name == "depth":
                    options["choices"] = ["readout", "1", "2", "4", "all"]
                self.controls[name] = _control(name, declared, defaults[name], **options)

    @property
    def inputs(self) -> set[Component]:
        own = (control for each in self.plugin_controls.values() for control in each.values())
        return {self.family, self.other_method, *self.controls.values(), *own}

    @property
    def outputs(self) -> list[Component]:
        """The components that `showing` updates."""
        return [*self.inputs, self.method_note, self.preset]

    def showing(self, settings: Settings) -> dict[Component, Any]:
        """Return the updates that show these settings."""
        family = settings.method if settings.method in _FAMILIES else _OTHER
        values = settings.model_dump() | {"depth": str(settings.depth)}
        values["template"] = settings.template or ""
        # Left empty, the rate goes on following the method and the depth.
        is_default_rate = settings.starting_rate == settings.default_rate
        values["learning_rate"] = "" if is_default_rate else str(settings.learning_rate)

        updates = self._method_updates(settings, family)
        for name, control in self._controls_of(settings.method).items():
            updates[control] = updates.get(control, {}) | gr.update(value=values[name])
        if family == _OTHER:
            updates[self.other_method] |= {"value": settings.method}
        preset = "Paper" if settings.depth == "all" else "Quick"
        return updates | {self.family: family, self.preset: preset}

    def read(self, values: Mapping[Component, Any]) -> Settings:
        """Return the settings that the controls show."""
        method = _method(values[self.family], values[self.other_method])
        given = {name: values[control] for name, control in self._controls_of(method).items()}
        given = {name: v.strip() if isinstance(v, str) else v for name, v in given.items()}
        filled = {name: value for name, value in given.items() if value not in ("", None)}
        return self.hosting.settings(filled | {"method": method})

    def _controls_of(self, method: str) -> dict[str, Any]:
        return self.controls | self.plugin_controls.get(method, {})

    def _change_method(self, family: str, other: str) -> dict[Component, Any]:
        defaults = Settings(method=_method(family, other))
        updates = self._method_updates(defaults, family)
        controls = self._controls_of(defaults.method)
        for name in _FOLLOW_METHOD:
            updates[controls[name]] |= {"value": getattr(defaults, name)}
        return updates

    def _method_updates(self, settings: Settings, family: str) -> dict[Component, Any]:
        """Return the updates that describe the method, and offer the controls that it reads."""
        spec = settings.method_spec
        words = spec.summary
        if spec.needs_retain_images:
            words += " It needs pictures of the kept classes."
        updates: dict[Component, Any] = {
            self.other_method: gr.update(visible=family == _OTHER),
            self.method_note: note("" if family == "diet" else words),
        }
        used = settings.used().keys() - self.plugin_controls.get(settings.method, {}).keys()
        for name in (*TRAINING_SETTINGS, *hyperparameter_fields(built_in_only=True)):
            updates[self.controls[name]] = gr.update(interactive=name in used)
        for method, controls in self.plugin_controls.items():
            for control in controls.values():
                updates[control] = gr.update(visible=method == settings.method)
        return updates


def _method(family: str, other: str) -> str:
    return other if family == _OTHER else family


def _preset_values(preset: str, family: str, other: str) -> list[Any]:
    chosen = Settings(method=_method(family, other))
    # A plug-in's own hyperparameters have other controls.
    published = chosen if chosen.method_spec.is_built_in else Settings()
    values = published.model_dump() | chosen.model_dump(include=set(TRAINING_SETTINGS))
    return [_PRESETS[preset], "", *(values[name] for name in _PUBLISHED)]


def _control(name: str, declared: FieldInfo, value: Any, **options: Any) -> Component:
    """Return the kind of control that suits a setting's type and range."""
    shared = {
        "label": field_title(name, declared),
        "info": declared.description,
        "value": value,
        "elem_id": name,
        "interactive": True,
        "min_width": 120,
        **options,
    }
    bounds = {
        key: getattr(constraint, key)
        for constraint in declared.metadata
        for key in ("ge", "le")
        if hasattr(constraint, key)
    }
    if "choices" in options:
        return gr.Dropdown(allow_custom_value=True, **shared)
    if name == "seed":
        return gr.Number(precision=0, **shared)
    if declared.annotation is bool:
        return gr.Checkbox(**shared)
    if get_origin(declared.annotation) is Literal:
        return gr.Radio(list(get_args(declared.annotation)), **shared)
    if declared.annotation in (int, float) and len(bounds) == 2:
        extra: Any = declared.json_schema_extra or {}
        step = extra.get("step", 1 if declared.annotation is int else None)
        return gr.Slider(bounds["ge"], bounds["le"], step=step, buttons=[], **shared)
    shared["value"] = None if value is None else str(value)
    return gr.Textbox(placeholder="the default", max_lines=1, **shared)
