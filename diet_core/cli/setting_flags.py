"""A flag for each setting and each registered hyperparameter."""

import argparse
from argparse import Namespace
from typing import Any

from pydantic.fields import FieldInfo

from diet_core.config.hyperparameters import presentation
from diet_core.config.registry import TRAINING_SETTINGS, hyperparameter_fields, methods_reading
from diet_core.config.settings import CommonSettings, Settings
from diet_core.errors import DietError
from diet_core.methods import METHODS

# It keeps a hyperparameter apart from the other flags in the parsed arguments.
_PREFIX = "setting "


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags. Their values stay text: Settings converts and checks them."""
    common = parser.add_argument_group("settings")
    defaults = Settings()
    for name, declared in CommonSettings.model_fields.items():
        description = f"One of {', '.join(METHODS)}." if name == "method" else declared.description
        whose = f" for {defaults.method}" if name in TRAINING_SETTINGS else ""
        _add_flag(common, name, declared, description, getattr(defaults, name), whose)

    own = parser.add_argument_group("hyperparameters, each for the methods in brackets")
    for name, declared in hyperparameter_fields().items():
        users = methods_reading(name)
        description = f"[{', '.join(users)}] {declared.description or ''}"
        whose = f" for {users[0]}" if len(users) > 1 else ""
        _add_flag(own, name, declared, description, declared.default, whose)


def given_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings that the flags gave."""
    return {
        key.removeprefix(_PREFIX): value
        for key, value in vars(arguments).items()
        if key.startswith(_PREFIX)
    }


def _add_flag(
    group: Any, name: str, declared: FieldInfo, description: str | None, default: Any, whose: str
) -> None:
    flag = f"--{name.replace('_', '-')}"
    text = (
        f"{description}" if default in (None, "") else f"{description} Default{whose}: {default}."
    )
    kind: dict[str, Any] = {"metavar": name.upper()}
    if declared.annotation is bool:
        kind = {"action": argparse.BooleanOptionalAction}
    elif presentation(declared, "repeatable"):
        kind = {"action": "append", "metavar": "TEXT"}
        text += " The flag may be repeated."
    try:
        group.add_argument(
            flag,
            dest=_PREFIX + name,
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
            **kind,
        )
    except argparse.ArgumentError:
        raise DietError(
            f"The command has a flag {flag} already. Rename that hyperparameter."
        ) from None
