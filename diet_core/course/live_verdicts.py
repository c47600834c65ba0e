"""The judge's decisions on every count that a run in the browser can give, as a table.

static/live/verdict.js groups the pictures as the judge does, counts them, and looks up every test
and headline here. Of a group it counts those that were named rightly `before`, and how many the
edit `lost` and `gained`.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, get_args

import numpy as np

from diet_core.audit.checks.damage import NEAREST_CLASSES, has_lost_most
from diet_core.audit.exact_tests import Decision, is_gone, is_kept, within_limit
from diet_core.audit.registry import REASONS, Status
from diet_core.audit.verdict import COVERAGE, HEADLINES, Verdict, damage_clause, headline_pattern
from diet_core.figures.comparison import verdict_cell
from diet_core.records.verdict_limits import MAX_NAMED, MIN_KEPT, SIGNIFICANCE_LEVEL

_DECISIONS: tuple[Decision, ...] = get_args(Decision)


def verdict_table(max_concept: int, max_kept: int, max_classes: int) -> dict[str, Any]:
    """Return the table.

    Args:
        max_concept: the most pictures that a run can have as shots, and the most held out.
        max_kept: the most pictures of kept classes.
        max_classes: the most kept classes that have pictures.
    """
    statuses = list(product(get_args(Status), repeat=2))  # of naming and of damage
    counts = range(max_kept + 1)
    no_verdict = Verdict("", (), (), "unmeasured", "unmeasured")
    return {
        "decisions": _DECISIONS,
        # gone[total][before][lost][gained] is a digit, which is a place in `decisions`.
        "gone": [_decisions(total, is_gone, MAX_NAMED) for total in range(max_concept + 1)],
        # kept[before][lost][gained] is too. That test does not depend on the total.
        "kept": _decisions(max_kept, is_kept, MIN_KEPT),
        # A class is damaged if fewer than leastLeft[before] of its pictures are named rightly.
        "leastLeft": [sum(has_lost_most(before, left) for left in counts) for before in counts],
        # A group fails if tooMany[classes tested][its pictures] newly get the concept's name.
        "tooMany": {
            classes: [_least_failing(total, SIGNIFICANCE_LEVEL / classes) for total in counts]
            for classes in range(1, max_classes + 1)
        },
        "headlines": {
            " ".join([outcome, *map(str, flags)]): headline_pattern(outcome, *map(bool, flags))
            for outcome, flags in product(HEADLINES, product((0, 1), repeat=3))
        },
        "endings": {" ".join(pair): damage_clause(*pair) for pair in statuses},
        "cells": {
            f"{naming} {damage}": verdict_cell(replace(no_verdict, naming=naming, damage=damage))
            for naming, damage in statuses
        },
        "reasons": REASONS,
        "coverage": COVERAGE,
        "nearest": NEAREST_CLASSES,
        "maxNamed": MAX_NAMED,
    }


def _decisions(total: int, decide: Callable[..., Decision], limit: float) -> list[list[str]]:
    rows = np.arange(total)

    def digit(before: int, lost: int, gained: int) -> str:
        after = (lost <= rows) & (rows < before + gained)
        return str(_DECISIONS.index(decide(rows < before, after, limit))) if total else ""

    return [
        [
            "".join(digit(before, lost, gained) for gained in range(total - before + 1))
            for lost in range(before + 1)
        ]
        for before in range(total + 1)
    ]


def _least_failing(total: int, alpha: float) -> int:
    counts = range(1, total + 1)
    failing = (count for count in counts if within_limit(count, total, MAX_NAMED, alpha) == "fail")
    return next(failing, total + 1)
