"""Every check, in the order of a report."""

import pkgutil
from importlib import import_module

from diet_core.audit import checks
from diet_core.audit.evidence import needs_of
from diet_core.audit.index_searches import IndexSearches
from diet_core.audit.registry import QUESTIONS, Question

# Forgetting comes first, then what is harder, then harm. Any other module follows.
_FIRST = ("naming", "wordings", "kinds", "search", "linear_probe", "relearning", "damage")


def _by_check() -> dict[str, list[Question]]:
    found = (module.name for module in pkgutil.iter_modules(checks.__path__))
    by_check: dict[str, list[Question]] = {}
    for name in dict.fromkeys([*_FIRST, *found]):
        module = import_module(f"{checks.__name__}.{name}")
        for question in QUESTIONS.values():
            if question.function.__module__ == module.__name__:
                by_check.setdefault(question.check, []).append(question)
    return by_check


ALL_CHECKS = _by_check()
INDEX_CHECKS = {
    name: own for name, own in ALL_CHECKS.items() if IndexSearches in needs_of(own[0].function)
}
CHECKS = {name: own for name, own in ALL_CHECKS.items() if name not in INDEX_CHECKS}
