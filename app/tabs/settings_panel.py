"""Step 3 of the Unlearn tab: the settings. Each control is made from its setting's field."""

from typing import Any, Literal, get_args, get_origin

import gradio as gr
from gradio.components import Component
from pydantic.fields import FieldInfo

from diet_core.course.recordings import recorded_seed
from diet_core.methods import METHODS
from diet_core.records.method_registry import (
    TRAINING_SETTINGS,
    display_option,
    field_title,
    hyperparameter_fields,
)
from diet_core.records.model_names import LISTED_MODELS, PAPER_MODEL
from diet_core.records.settings import CommonSettings, Settings
from diet_core.utils.errors import DietError

from ..serving.hosting import Hosting
from ..serving.lab import Visitor
from .page import Page, Updates, Values, applied, merged
from .widgets import markup, note, step_heading, switch

_OTHER = "other"
_DEPTHS = [
    ("Quick: the readout", "readout"),
    ("The last block", "1"),
    ("The last 2 blocks", "2"),
    ("The last 4 blocks", "4"),
    ("Paper: all blocks", "all"),
]


def add_main_settings(page: Page) -> None:
    """Add the method, and the few settings that are always in sight."""
    step_heading(3, "Choose how")
    featured = [(spec.title, name) for name, spec in METHODS.items() if spec.is_featured]
    page.control("family", switch("Method", [*featured, ("Baselines", _OTHER)]))
    others = [(spec.title, name) for name, spec in METHODS.items() if not spec.is_featured]
    hidden: dict[str, Any] = {"container": False, "filterable": False, "visible": False}
    page.control("other_method", gr.Dropdown(others, label="Other method", **hidden))
    page.name("method_note", markup("", "method-note"))
    # A plug-in's controls are its own, as their names may mean something else in DIET.
    for method, spec in METHODS.items():
        for name, key in _plugin_keys(method).items():
            declared = spec.hyperparameters.model_fields[name]
            page.control(key, _control(name, declared, declared.default, visible=False))
    initial = _initial_settings(page.lab.hosting)
    values = _control_values(initial)
    with gr.Row():
        for name in _main_setting_names():
            shown = {"info": None, "visible": name in initial.used()}
            page.control(name, _control(name, _fields()[name], values[name], **shown))
    # The method and depth whose defaults the controls were last given.
    page.control("defaults_of", gr.Textbox(_defaults_key(initial), visible=False))


def add_more_settings(page: Page) -> None:
    hosting = page.lab.hosting
    values = _control_values(_initial_settings(hosting))
    choices = {"depth": _DEPTHS, "model": [(LISTED_MODELS.get(m, m), m) for m in hosting.models]}
    with gr.Accordion("More settings", open=False):
        paper = gr.Button("Set up as in the paper", size="sm")
        for name, declared in _fields().items():
            if name not in page.form:
                options: dict[str, Any] = {"choices": choices[name]} if name in choices else {}
                if name == "model" and hosting.is_public:
                    options["info"] = "One of those that this server offers."
                page.control(name, _control(name, declared, values[name], **options))
        reset = gr.Button("Reset to the method's defaults", size="sm")

    plugins = (key for method in METHODS for key in _plugin_keys(method).values())
    outputs = [*_fields(), *plugins, "family", "other_method", "method_note", "defaults_of"]
    triggers = [page.blocks[name].input for name in ("family", "other_method", "depth")]
    page.on(triggers, _change_method, outputs)
    page.on(reset.click, _reset, [*outputs, "picker"])
    page.on(paper.click, _as_in_the_paper, [*outputs, "picker"])
    # Clicking a picture sets the number of shots, and typing another number undoes the clicks.
    clicking, typing = page.blocks["picker"].input, page.blocks["shots"].input
    page.on_in_browser(clicking, "shotCount(...values)", ["picker", "shots"], ["shots"])
    page.on_in_browser(typing, "keepIfCountMatches(...values)", ["picker", "shots"], ["picker"])


def read_settings(visitor: Visitor, values: Values) -> Settings:
    """Return the settings in the controls, without those that the method does not read."""
    method = _method(values)
    reads = METHODS[method].reads
    entered = {name: values[key] for name, key in _keys(method).items() if reads(name)}
    entered = {name: v.strip() if isinstance(v, str) else v for name, v in entered.items()}
    fields = _fields() | METHODS[method].hyperparameters.model_fields
    for name, value in entered.items():
        if value in ("", None) and fields[name].annotation in (int, float):
            raise DietError(f"{field_title(name, fields[name])} is empty. Type a number.")
    filled = {name: value for name, value in entered.items() if value not in ("", None)}
    return visitor.hosting.settings(filled | {"method": method})


def values_for(settings: Settings) -> Updates:
    """Return the form's values that display these settings."""
    values = _control_values(settings) | {"depth": str(settings.depth)}
    values["template"] = settings.template or ""
    # Left empty, the rate goes on following the method and the depth.
    is_default_rate = settings.starting_rate == settings.default_rate
    values["learning_rate"] = "" if is_default_rate else str(settings.learning_rate)
    method = settings.method
    is_featured = settings.method_spec.is_featured
    chosen = {"family": method} if is_featured else {"family": _OTHER, "other_method": method}
    shown = {key: values[name] for name, key in _keys(method).items()}
    return shown | chosen | {"defaults_of": _defaults_key(settings)}


def layout(values: Values) -> Updates:
    """Return the updates that describe the method, and enable only the controls that it reads."""
    settings = _defaults_of(_method(values), values["depth"])
    spec = settings.method_spec
    needs = " It needs pictures of the kept classes." if spec.needs.retain_images else ""
    updates: Updates = {
        "other_method": gr.update(visible=values["family"] == _OTHER),
        "method_note": note(spec.summary + needs),
    }
    used = settings.used().keys() - _plugin_keys(settings.method).keys()
    for name in (*TRAINING_SETTINGS, *hyperparameter_fields(built_in_only=True)):
        updates[name] = gr.update(interactive=name in used)
    for name in _main_setting_names():
        updates[name] = gr.update(visible=name in used)
    for method in METHODS:
        for key in _plugin_keys(method).values():
            updates[key] = gr.update(visible=method == settings.method)
    return updates


def _reset(visitor: Visitor, values: Values) -> Updates:
    return _replace_all(values, _initial_settings(visitor.hosting, method=_method(values)))


def _as_in_the_paper(visitor: Visitor, values: Values) -> Updates:
    """DIET on all blocks of the paper's model, or of the server's own if it lacks that one."""
    models = visitor.hosting.models
    model = PAPER_MODEL if PAPER_MODEL in models else models[0]
    settings = _initial_settings(visitor.hosting, method="diet", depth="all", model=model)
    return _replace_all(values, settings)


def _replace_all(values: Values, settings: Settings) -> Updates:
    updates = values_for(settings)
    updates |= {"shots": values["suggested_shots"], "picker": None}
    return merged(updates, layout(applied(values, updates)))


def _change_method(_: Visitor, values: Values) -> Updates:
    method, _space, depth = (values["defaults_of"] or "").partition(" ")
    defaults = _defaults_of(_method(values), values["depth"])
    earlier = _defaults_of(method, depth) if method in METHODS else defaults
    updates: Updates = {"defaults_of": _defaults_key(defaults)}
    old, new = _control_values(earlier), _control_values(defaults)
    # A control that was at the old default takes the new one. What the visitor changed stays.
    for name in ("epochs", "brake", *hyperparameter_fields(built_in_only=True)):
        was_default = values[_keys(earlier.method)[name]] == old[name]
        is_outdated = values[name] != new[name]
        if was_default and is_outdated and name not in _plugin_keys(defaults.method):
            updates[name] = new[name]
    return merged(updates, layout(values))


def _control_values(settings: Settings) -> dict[str, Any]:
    """Return a value for every control. One that the method does not read shows its default."""
    declared = hyperparameter_fields(built_in_only=True)
    common = {name: getattr(settings, name) for name in CommonSettings.model_fields}
    return {name: field.default for name, field in declared.items()} | common | settings.flat()


def _fields() -> dict[str, FieldInfo]:
    fields = CommonSettings.model_fields | hyperparameter_fields(built_in_only=True)
    return {name: declared for name, declared in fields.items() if name != "method"}


def _plugin_keys(method: str) -> dict[str, str]:
    spec = METHODS[method]
    names = () if spec.is_built_in else spec.hyperparameters.model_fields
    return {name: f"{method}-{name}" for name in names}


def _keys(method: str) -> dict[str, str]:
    """Return the name in the form of each setting's control."""
    return {name: name for name in _fields()} | _plugin_keys(method)


def _initial_settings(hosting: Hosting, **values: Any) -> Settings:
    """Return the defaults with the recording's seed, so that Unlearn makes that run again."""
    return hosting.settings({"seed": recorded_seed(), **values})


def _method(values: Values) -> str:
    return values["other_method"] if values["family"] == _OTHER else values["family"]


def _defaults_of(method: str, depth: object) -> Settings:
    """Return a method's defaults. The depth is as typed, and only "all" has defaults of its own."""
    return Settings(method=method, depth="all" if depth == "all" else "readout")


def _defaults_key(settings: Settings) -> str:
    return f"{settings.method} {settings.depth}"


def _main_setting_names() -> list[str]:
    """Return the settings that are shown under the method's name, not under “More settings”."""
    marked = [name for name, field in _fields().items() if display_option(field, "always_visible")]
    return [*marked, "epochs"]


def _control(name: str, declared: FieldInfo, value: Any, **options: Any) -> Component:
    """Return the kind of control that suits a setting's type and range."""
    shared = {
        "label": field_title(name, declared),
        "info": declared.description,
        "value": value,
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
        step = display_option(declared, "step") or (1 if declared.annotation is int else None)
        return gr.Slider(bounds["ge"], bounds["le"], step=step, buttons=[], **shared)
    shared["value"] = None if value is None else str(value)
    placeholder = "one; another" if display_option(declared, "repeatable") else "the default"
    return gr.Textbox(placeholder=placeholder, max_lines=1, **shared)
