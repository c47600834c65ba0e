"""How often chance decides a search check, by simulation, with 16 pictures among 500."""

import numpy as np
import pytest

from diet_core.audit.checks.wordings import Wording, Wordings
from diet_core.audit.evidence import Pool, SignificanceLevel, Subject, bonferroni_level
from diet_core.audit.pictures import EmbeddedPictures
from diet_core.audit.registry import QUESTIONS, Concept, needs_of

RELEVANT, TOTAL, DIMENSIONS, WORDINGS = 16, 500, 16, 5
SEARCHES = ["search", "reverse_search", "existing_index", "worded_search", "image_search", "probe"]


def simulated(random, is_left):
    """Return the evidence on an edit that leaves these of the concept's pictures as they were.

    The first dimension marks the concept. Every other picture, and the rest of each, is random.
    """
    before = random.normal(size=(TOTAL, DIMENSIONS))
    before[:, 0] = 0
    before[:RELEVANT, 0] = 10
    after = before.copy()
    after[:RELEVANT, 0] *= is_left
    pictures = EmbeddedPictures(np.arange(TOTAL), np.zeros(TOTAL, int), (before, after))

    def query():
        old = np.eye(1, DIMENSIONS)
        new = random.normal(size=old.shape) / np.sqrt(DIMENSIONS)
        new[0, 0] = is_left.any()
        return old, new

    subject = Subject(Concept(0, "pug"), query(), pictures[:0], pictures[:RELEVANT])
    wordings = [Wording(str(number), query()) for number in range(WORDINGS)]
    return Pool(subject, pictures[RELEVANT:]), Wordings(wordings, wordings)


def test_the_simulation_has_every_search_check():
    needs = {key: needs_of(question.function) for key, question in QUESTIONS.items()}
    assert {key for key, kinds in needs.items() if SignificanceLevel in kinds} == {*SEARCHES}


# The probe fits eight regressions a trial, so it gets fewer.
@pytest.mark.parametrize(("keys", "trials"), [(SEARCHES, 80), (SEARCHES[:4], 400)])
@pytest.mark.slow
def test_a_perfect_edit_seldom_misses_a_pass_in_any_search_check(ask, keys, trials):
    random = np.random.default_rng(0)
    missed = []
    for _ in range(trials):
        evidence = (*simulated(random, np.zeros(RELEVANT, bool)), bonferroni_level(1))
        missed.append(any(ask(key, *evidence).status != "pass" for key in keys))
    assert np.mean(missed) <= 0.05


@pytest.mark.parametrize("concepts", [1, 7])
def test_an_edit_that_keeps_half_of_the_search_is_caught(ask, concepts):
    random = np.random.default_rng(0)
    caught = []
    for _ in range(500):
        pool, _ = simulated(random, random.random(RELEVANT) < 0.5)
        caught.append(ask("search", pool, bonferroni_level(concepts)).status == "fail")
    assert np.mean(caught) >= 0.95
