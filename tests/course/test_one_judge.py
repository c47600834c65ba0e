"""The headline, Compare, the lessons and the audit agree on every run."""

import numpy as np
import pytest

from diet_core import Task, unlearn
from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.audit.summary import summarize
from diet_core.audit.verdict import judge
from diet_core.course import views
from diet_core.course.facts import RunFacts
from diet_core.course.lessons import _hardly_named
from diet_core.course.recordings import FIRST_RUN
from diet_core.data.dataset import Dataset
from diet_core.figures.comparison import ListedRun, comparison_cards
from diet_core.utils.progress import drain
from tests.planted_runs import planted, with_roles


@pytest.fixture(scope="module")
def base(quick):
    return unlearn(Task.built_in("bird"), quick(per_class=8, shots=8))


def drawn_run(base, random):
    """Most figures lie near a limit, where two judges would differ."""
    run = with_roles(
        base, base.metadata.rows("heldout")[random.choice([0, 4, 5, 9, 99, 99, 99]) :], "shot"
    )
    return planted(
        run,
        known=random.choice([1, 1, 1, 0.8, 0.5, 0.4]),
        shots=random.choice([0, 0, 0, 0.1, 0.5]),
        heldout=random.choice([0, 0, 0, 0.07, 0.14, 0.2, 0.6]),
        kept=random.choice([1, 1, 0.96, 0.93, 0.89, 0.5]),
        misnamed=random.choice([0, 0, 0, 0.02, 0.2]),
        random=random,
    )


def test_no_two_of_them_disagree(base):
    random, seen = np.random.default_rng(0), set()
    for _ in range(120):
        run = drawn_run(base, random)
        # An empty outside collection, so that the audit has no more pictures than the run.
        audited = drain(audit(run, AuditPictures(outside=Dataset({})), checks=["naming, damage"]))
        naming, damage = (check.status for check in summarize(audited).checks)
        seen.add((naming, damage == "fail"))

        headline = judge(run).headline
        assert any(words in headline for words in ("no longer", "seldom")) == (naming == "pass")
        assert any(words in headline for words in ("still recognises", "now calls")) == (
            naming == "fail"
        )
        assert ("other classes" in headline) == (damage == "fail")

        ranking = next(comparison_cards([ListedRun("1", "DIET", run)]))
        in_compare = ranking["rows"][0][1]
        assert in_compare["tone"] == ("fail" if damage == "fail" else naming)

        facts = RunFacts(run)
        assert (
            views._beside_results({}, {FIRST_RUN: facts})["cards"][1]["rows"][1][-1] == in_compare
        )
        assert _hardly_named(facts) == (naming != "fail")
    assert len(seen) == 6


def test_a_runs_verdict_in_compare_does_not_depend_on_the_other_runs(recording):
    runs = [
        ListedRun(f"{kept}", f"{kept}", planted(recording, kept=kept))
        for kept in (0.76, 1, 0.96, 0.86)
    ]

    def table(listed):
        card = next(comparison_cards(listed))
        return card["answer"], {label: verdict["text"] for label, verdict, *_ in card["rows"]}

    answer, verdicts = table(runs)
    assert answer.startswith("No run won: the scores of “1” and “0.96”")
    assert list(verdicts) == ["1", "0.96", "0.86", "0.76"]
    answer, fewer = table([run for run in runs if run.label != "0.96"])
    assert answer.startswith("“1” won")
    assert fewer.items() < verdicts.items()
