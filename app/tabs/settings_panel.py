"""Step 3. Each control takes its label, range and help from the declaration of its setting."""

from typing import Any, Literal, get_args, get_origin

import gradio as gr
from gradio.components import Component
from pydantic.fields import FieldInfo

from diet_core.config.hyperparameters import field_title, is_repeatable
from diet_core.config.model_names import LISTED_MODELS
from diet_core.config.registry import TRAINING_SETTINGS, hyperparameter_fields
from diet_core.config.settings import Settings
from diet_core.lessons.recordings import recorded_seed
from diet_core.methods import METHODS
from diet_core.models.hardware import best_device

from ..serving.lab import Lab
from .events import on
from .form_memory import Remembered, Updates, Values
from .widgets import note, switch, widget

_PRESETS = {"Quick": "readout", "Paper": "all"}
_PRESET_LABELS = [("Quick: the readout", "Quick"), ("Paper: all blocks", "Paper")]
_OTHER = "other"
_FAMILIES = {"diet": "DIET", "guarded": "Guarded", "mute": "Mute", _OTHER: "Baselines"}
_IN_SIGHT = (("lambda_hyp", "lambda_ot"), ("lambda_rep", "epochs"), ("also", "spare"))
# Their defaults differ between methods, or at depth "all". A value that the visitor changed stays.
_FOLLOW_METHOD = ("epochs", "brake", "rank", "recipe")


class SettingsPanel(Remembered):
    """The controls of step 3."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        preset = "Paper" if best_device().type == "cuda" else "Quick"
        self.family = switch("Method", [(title, name) for name, title in _FAMILIES.items()])
        others = [(spec.title, name) for name, spec in METHODS.items() if name not in _FAMILIES]
        self.other_method = gr.Dropdown(
            others, label="Other method", container=False, filterable=False, visible=False
        )
        opening_note = _method_note(Settings(depth=_PRESETS[preset]))
        self.method_note = widget("note", opening_note, elem_id="method-note")
        self.preset = switch("Preset", _PRESET_LABELS, preset)
        self._add_plugin_controls()
        self._add_built_in_controls()
        self.controls["depth"].value = _PRESETS[preset]

        self.remembered = {"family": self.family, "other method": self.other_method}
        self.remembered |= {"preset": self.preset, **self.controls}
        for own in self.plugin_controls.values():
            self.remembered |= {control.elem_id: control for control in own.values()}

        latest: dict[str, Any] = {"trigger_mode": "always_last", "preprocess": False}
        depth = self.controls["depth"]
        on(self.preset.input, lambda preset: _PRESETS[preset], self.preset, depth, **latest)
        on(depth.change, _preset_of, depth, self.preset, **latest)
        triggers = [self.family.input, self.other_method.input, depth.change]
        on(triggers, self._change_method, self.inputs | {self.method_note}, self.outputs, **latest)
        on(self._reset.click, self._defaults, self.inputs, self.outputs, **latest)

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
        defaults = self._opening_settings().model_dump()
        self.controls: dict[str, Any] = {}
        self._rows = {}
        for pair in _IN_SIGHT:
            with gr.Row(visible=_is_in_sight(pair, Settings())) as self._rows[pair]:
                for name in pair:
                    self.controls[name] = _control(name, fields[name], defaults[name], info=None)
        with gr.Accordion("More settings", open=False):
            for name, declared in fields.items():
                if name in self.controls or name == "method":
                    continue
                options: dict[str, Any] = {}
                if name == "model":
                    options["choices"] = [
                        (LISTED_MODELS.get(model, model), model)
                        for model in self.lab.hosting.models
                    ]
                    if self.lab.hosting.is_public:
                        options["info"] = "One of those that this server offers."
                elif name == "depth":
                    options["choices"] = ["readout", "1", "2", "4", "all"]
                self.controls[name] = _control(name, declared, defaults[name], **options)
            self._reset = gr.Button("Reset to the method's defaults", size="sm")

    @property
    def inputs(self) -> set[Component]:
        own = (control for each in self.plugin_controls.values() for control in each.values())
        return {self.family, self.other_method, *self.controls.values(), *own}

    @property
    def outputs(self) -> list[Any]:
        """The components that `showing` updates."""
        return [*self.inputs, self.method_note, self.preset, *self._rows.values()]

    def showing(self, settings: Settings) -> Updates:
        """Return the updates that show these settings."""
        family = _family(settings.method)
        values = settings.model_dump() | {"depth": str(settings.depth)}
        values["template"] = settings.template or ""
        # Left empty, the rate goes on following the method and the depth.
        is_default_rate = settings.starting_rate == settings.default_rate
        values["learning_rate"] = "" if is_default_rate else str(settings.learning_rate)

        updates = self._method_updates(settings)
        for name, control in self._controls_of(settings.method).items():
            updates[control] = updates.get(control, {}) | gr.update(value=values[name])
        if family == _OTHER:
            updates[self.other_method] |= {"value": settings.method}
        return updates | {self.family: family, self.preset: _preset_of(settings.depth)}

    def restoring(self, values: Values, request: gr.Request) -> Updates:
        return self._method_updates(self._method_defaults(values))

    def read(self, values: Values) -> Settings:
        """Return the settings that the controls show."""
        method = _method(values[self.family], values[self.other_method])
        given = {name: values[control] for name, control in self._controls_of(method).items()}
        given = {name: v.strip() if isinstance(v, str) else v for name, v in given.items()}
        filled = {name: value for name, value in given.items() if value not in ("", None)}
        return self.lab.hosting.settings(filled | {"method": method})

    def _opening_settings(self, **given: Any) -> Settings:
        """Return the defaults with the recording's seed, so that Unlearn makes that run again."""
        return self.lab.hosting.settings({"seed": recorded_seed(), **given})

    def _controls_of(self, method: str) -> dict[str, Any]:
        return self.controls | self.plugin_controls.get(method, {})

    def _method_defaults(self, values: Values) -> Settings:
        method = _method(values[self.family], values[self.other_method])
        return _defaults_of(method, values[self.controls["depth"]])

    def _defaults(self, values: Values) -> Updates:
        method = self._method_defaults(values).method
        return self.showing(self._opening_settings(method=method))

    def _change_method(self, values: Values) -> Updates:
        earlier_note = values[self.method_note]
        earlier = _defaults_of(earlier_note["method"], earlier_note["depth"])
        defaults = self._method_defaults(values)
        updates = self._method_updates(defaults)
        for name in _FOLLOW_METHOD:
            shown = values[self._controls_of(earlier.method)[name]]
            is_own = name in self.plugin_controls.get(defaults.method, {})
            is_outdated = values[self.controls[name]] != getattr(defaults, name)
            if shown == getattr(earlier, name) and is_outdated and not is_own:
                updates[self.controls[name]] |= {"value": getattr(defaults, name)}
        return updates

    def _method_updates(self, settings: Settings) -> Updates:
        """Return the updates that describe the method, and offer the controls that it reads."""
        updates: Updates = {
            self.other_method: gr.update(visible=_family(settings.method) == _OTHER),
            self.method_note: _method_note(settings),
        }
        used = settings.used().keys() - self.plugin_controls.get(settings.method, {}).keys()
        for name in (*TRAINING_SETTINGS, *hyperparameter_fields(built_in_only=True)):
            updates[self.controls[name]] = gr.update(interactive=name in used)
        for pair, row in self._rows.items():
            updates[row] = gr.update(visible=_is_in_sight(pair, settings))
        for method, controls in self.plugin_controls.items():
            for control in controls.values():
                updates[control] = gr.update(visible=method == settings.method)
        return updates


def _method(family: str, other: str) -> str:
    return other if family == _OTHER else family


def _defaults_of(method: str, depth: object) -> Settings:
    """Return a method's defaults. The depth is as typed, and only "all" has defaults of its own."""
    return Settings(method=method, depth="all" if depth == "all" else "readout")


def _family(method: str) -> str:
    return method if method in _FAMILIES else _OTHER


def _is_in_sight(row: tuple[str, str], settings: Settings) -> bool:
    """Return whether a row is shown. Mute's own takes the place of the others."""
    return (row == _IN_SIGHT[-1]) == settings.method_spec.edits_text


def _preset_of(depth: object) -> str | None:
    return next((preset for preset, own in _PRESETS.items() if own == depth), None)


def _method_note(settings: Settings) -> dict[str, Any]:
    """Return the method's summary. The note also records what the controls are set for."""
    spec = settings.method_spec
    needs = " It needs pictures of the kept classes." if spec.needs_retain_images else ""
    words = "" if settings.method == "diet" else spec.summary + needs
    return note(words) | {"method": settings.method, "depth": settings.depth}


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
    placeholder = "one; another" if is_repeatable(declared) else "the default"
    return gr.Textbox(placeholder=placeholder, max_lines=1, **shared)
