"""Keep what the controls say through a reload. static/visitor.js stores it in the browser."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component

from .events import in_browser

Values = Mapping[Component, Any]
Updates = dict[Any, Any]  # by component or layout


class Remembered:
    """A part of the page whose controls are remembered."""

    remembered: dict[str, Any]  # the controls, by names that are unique on the page

    def restoring(self, values: Values, request: gr.Request) -> Updates:
        """Return what follows from these values, such as the controls that they make visible."""
        return {}


class FormMemory:
    """All remembered controls."""

    def __init__(self, parts: Sequence[Remembered]) -> None:
        self._parts = parts
        self.controls = {name: each for part in parts for name, each in part.remembered.items()}
        controls = list(self.controls.values())
        statement = f"dietVisitor.saveForm({json.dumps(list(self.controls))}, inputs);"
        in_browser([control.change for control in controls], statement, controls)

    def values_in(self, saved: Mapping[str, Any]) -> Values:
        """Return the saved values that the controls can take. The server may have changed since."""
        return {
            control: saved[name]
            for name, control in self.controls.items()
            if name in saved and _accepts(control, saved[name])
        }

    def restoring(self, values: Values, request: gr.Request) -> Updates:
        """Return the updates that put these values back."""
        updates: Updates = {each: gr.update(value=values[each]) for each in self.controls.values()}
        for part in self._parts:
            updates = merged(updates, part.restoring(values, request))
        return updates


def merged(first: Updates, then: Updates) -> Updates:
    """Return updates that do both. Each is a plain value, or comes from `gr.update`."""

    def as_update(each: Any) -> dict[str, Any]:
        return each if isinstance(each, dict) and "__type__" in each else gr.update(value=each)

    both = {key: as_update(first[key]) | as_update(then[key]) for key in first.keys() & then.keys()}
    return first | then | both


def _accepts(control: Any, value: Any) -> bool:
    if not hasattr(control, "choices") or getattr(control, "allow_custom_value", False):
        return True
    offered = [choice for _, choice in control.choices]
    return all(each in offered for each in (value if isinstance(value, list) else [value]))
