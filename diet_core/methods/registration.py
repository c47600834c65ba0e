"""`register_method`, which checks a built-in method or a plug-in and adds it to the registry.

The source code of the package and of each plug-in is hashed here too. A benchmark that is resumed
compares the hashes, to tell which of its results were made by other code.
"""

import hashlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, get_args

from diet_core.methods.base import Method, Solver
from diet_core.records.method_registry import METHODS, Hyperparameters, LearningRates, MethodSpec
from diet_core.records.model_names import ModelFamily
from diet_core.records.settings import CommonSettings, Settings, explain_bad_settings
from diet_core.utils.errors import DietError
from diet_core.utils.paths import PACKAGE

MethodT = TypeVar("MethodT", bound=type[Method] | type[Solver])

_DEFAULTS = {"epochs": 10, "brake": False}
_DEFAULT_RATE = 1e-3
_METHOD_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
# A link to the page holds these keys beside the settings, so no hyperparameter may be called so.
_LINK_KEYS = ("v", "pictures", "concept", "keep", "lesson", "chosen", "tab")
_LIBRARIES = (str(PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages())


def register_method(
    name: str,
    *,
    title: str | None = None,
    summary: str | None = None,
    hyperparameters: type[Hyperparameters] | None = None,
    learning_rate: float | None = None,
    braked_learning_rate: float | None = None,
    all_blocks_learning_rate: float | None = None,
    family_rates: Mapping[ModelFamily, tuple[float, float]] | None = None,
    epochs: int | None = None,
    brake: bool | None = None,
    all_blocks_defaults: Mapping[str, Any] | None = None,
    needs_retain_images: bool = False,
) -> Callable[[MethodT], MethodT]:
    """Return a class decorator that makes a method available under `name`.

    Registering a name again replaces an earlier plug-in, as when a notebook's cell is run twice.
    What is left out is 0.001 for the rate, 10 epochs and no brake, or DIET's for a subclass of it.

    Args:
        learning_rate: the default when only the readout, the vision tower's last part, is trained.
        braked_learning_rate: the same with the brake on. It defaults to `learning_rate`.
        all_blocks_learning_rate: the rate at depth "all". It defaults to `learning_rate` / 4.
        family_rates: the first two rates, for each model family that needs its own.
        brake: whether, by default, the rate is cut whenever no shot gets the concept's name.
        all_blocks_defaults: the epochs, brake or hyperparameters that differ at depth "all".
        needs_retain_images: whether the method gets `RetainInputs`, with the kept classes' images.
    """
    _check_name(name)

    def register(method_class: MethodT) -> MethodT:
        _check_class(name, method_class)
        is_built_in = method_class.__module__.startswith("diet_core.methods.")
        diet = METHODS.get("diet")
        parent = diet if diet and issubclass(method_class, diet.method_class) else None
        declared = hyperparameters or (parent.hyperparameters if parent else Hyperparameters)
        _check_hyperparameters(name, declared)
        rates = _rates(
            parent, learning_rate, braked_learning_rate, all_blocks_learning_rate, family_rates
        )
        given = {
            key: value for key, value in (("epochs", epochs), ("brake", brake)) if value is not None
        }
        defaults = dict(parent.defaults if parent else _DEFAULTS) | given
        _check_defaults(defaults, rates)
        all_blocks = dict(all_blocks_defaults or {})
        if unknown := all_blocks.keys() - {*defaults, *declared.model_fields}:
            raise DietError(f"{name} has no setting {min(unknown)} to put in all_blocks_defaults.")
        needs = method_class.needs
        METHODS[name] = MethodSpec(
            method_class=method_class,
            title=title or name,
            summary=summary or (method_class.__doc__ or "").strip().partition("\n")[0],
            hyperparameters=declared,
            learning_rates=rates if issubclass(method_class, Method) else None,
            defaults=defaults,
            all_blocks_defaults=all_blocks,
            needs=replace(needs, retain_images=needs_retain_images or needs.retain_images),
            plugin_digest=None if is_built_in else _plugin_digest(method_class),
        )
        return method_class

    return register


@cache
def package_digest() -> str:
    """Return a hash of this package's source."""
    return _digest(PACKAGE.rglob("*.py"))


def _rates(
    parent: MethodSpec | None,
    usual: float | None,
    braked: float | None,
    all_blocks: float | None,
    by_family: Mapping[ModelFamily, tuple[float, float]] | None,
) -> LearningRates:
    if usual is None and parent and (inherited := parent.learning_rates):
        pair = inherited.usual[0], braked or inherited.usual[1]
        return LearningRates(
            pair, all_blocks or inherited.all_blocks, by_family or inherited.by_family
        )
    usual = _DEFAULT_RATE if usual is None else usual
    return LearningRates((usual, braked or usual), all_blocks or usual / 4, by_family or {})


def _check_defaults(defaults: dict[str, Any], rates: LearningRates) -> None:
    for family, pair in rates.by_family.items():
        if family not in get_args(ModelFamily) or not isinstance(pair, tuple) or len(pair) != 2:
            raise DietError(
                f"family_rates takes a pair of rates, without and with the brake, for any of "
                f"{', '.join(get_args(ModelFamily))}."
            )
    with explain_bad_settings():
        for rate in chain([rates.all_blocks], rates.usual, *rates.by_family.values()):
            CommonSettings(**defaults, learning_rate=rate)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not _METHOD_NAME.fullmatch(name):
        raise DietError(
            'Give the method a name of letters, digits and hyphens: @register_method("my-method").'
        )
    if name in METHODS and METHODS[name].is_built_in:
        raise DietError(f"{name} is a built-in method. Choose another name.")


def _check_class(name: str, method_class: Any) -> None:
    if not (inspect.isclass(method_class) and issubclass(method_class, Method | Solver)):
        raise DietError(f"{name} has to be a subclass of Method or ClosedFormMethod.")
    if missing := sorted(method_class.__abstractmethods__):
        raise DietError(f"{name} has to define {' and '.join(missing)}.")


def _check_hyperparameters(name: str, declared: Any) -> None:
    if not (inspect.isclass(declared) and issubclass(declared, Hyperparameters)):
        raise DietError(f"The hyperparameters of {name} have to be a subclass of Hyperparameters.")
    with explain_bad_settings():
        defaults = declared().model_dump()
    for key, default in defaults.items():
        if key in (*Settings.model_fields, *_LINK_KEYS) or hasattr(Settings, key):
            raise DietError(f"{name} cannot have a hyperparameter called {key}. Rename it.")
        if not isinstance(default, bool | int | float | str | None):
            raise DietError(f"{key} of {name} has to be a number, a text or a boolean.")


def _plugin_digest(method_class: type) -> str:
    """Return a hash of a plug-in's file, and of all loaded modules that are not a library's.

    It is empty if the code cannot be identified: in a notebook, a helper can change at any time.
    """
    modules = sys.modules.copy()
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules.items()
    }
    source = Path(files.get(method_class.__module__) or "")
    is_in_notebook = "IPython" in modules and modules["IPython"].get_ipython()
    if not source.is_file() or is_in_notebook or hasattr(sys, "ps1"):
        return ""
    paths = (file for name, file in files.items() if file and not name.startswith("__"))
    loaded = (Path(file) for file in paths if not file.startswith(_LIBRARIES))
    # The plug-in may import a file beside it only once it runs, so any that it names counts too.
    siblings = source.parent.glob("*.py")
    named = (path for path in siblings if path.stem.encode() in source.read_bytes())
    return _digest({source, *filter(Path.is_file, loaded), *named})


def _digest(files: Iterable[Path]) -> str:
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()
