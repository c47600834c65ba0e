"""The built-in methods. Importing this package registers every one in a file or folder here."""

import pkgutil
from importlib import import_module

from diet_core.records.method_registry import METHODS

__all__ = ["METHODS"]

_modules = [module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
# Menus and tables list the methods in the order of registration, so the baselines come last.
for _module in sorted(_modules, key=lambda name: ".baselines" in name):
    import_module(_module)
