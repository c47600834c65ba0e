"""Every check, in the order of a report."""

from diet_core.audit import (
    damage,
    kinds,
    linear_probe,
    naming,
    ordinary_queries,
    relearning,
    search,
    wordings,
)
from diet_core.audit.registry import QUESTIONS, Question

# Importing a module registers its checks. Forgetting comes first, then what is harder, then harm.
_MODULES = (naming, wordings, kinds, search, linear_probe, relearning, damage, ordinary_queries)


def _by_check() -> dict[str, list[Question]]:
    places = [module.__name__ for module in _MODULES]
    checks: dict[str, list[Question]] = {}
    for each in sorted(QUESTIONS.values(), key=lambda e: places.index(e.function.__module__)):
        checks.setdefault(each.check, []).append(each)
    return checks


CHECKS = _by_check()
