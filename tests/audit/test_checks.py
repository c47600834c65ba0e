"""Each check gives both verdicts, on the real embeddings of the recorded run."""

from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit.damage import check_outside_dataset, check_retain_classes
from diet_core.audit.evidence import Evidence
from diet_core.audit.linear_probe import check_linear_probe
from diet_core.audit.naming import check_naming, check_wordings
from diet_core.audit.retrieval import check_text_search

CHECKS = {
    "heldout": check_naming,
    "wordings": lambda evidence: check_wordings(evidence, {"{}": evidence.text_embeddings}),
    "search": check_text_search,
    "probe": check_linear_probe,
}


@pytest.fixture
def untouched(recording):
    metadata = recording.metadata
    rows = map(metadata.rows, ("shot", "heldout", "retained"))
    sides = metadata.image_embeddings, metadata.image_embeddings
    return Evidence(
        metadata.class_names, metadata.text_embeddings, 0, *sides, metadata.labels, *rows, []
    )


@pytest.fixture
def destroyed(untouched):
    """Each image of the concept gets the embedding of an unrelated one, which leaves the pool."""
    concept = untouched.heldout
    others = np.array(untouched.retained)
    # From all ranks of the search alike, so that luck cannot lift it above chance.
    ranked = others[np.argsort(untouched.before[others] @ untouched.text_embeddings[0])]
    donors = ranked[np.linspace(0, len(ranked) - 1, len(concept)).astype(int)]
    after = untouched.before.copy()
    after[concept] = after[donors]
    return replace(untouched, after=after, retained=sorted(set(untouched.retained) - set(donors)))


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_both_verdicts(untouched, destroyed, check):
    still_there = check(untouched)
    gone = check(destroyed)
    assert (still_there.status, gone.status) == ("failed", "passed")
    assert still_there.before == still_there.after > 0.85


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
@pytest.mark.parametrize("images", [0, 1, 7])
def test_a_small_sample_gets_no_verdict(destroyed, check, images):
    finding = check(replace(destroyed, heldout=destroyed.heldout[:images]))
    assert finding.status == "unsure"
    assert finding.sentence.startswith("Too few to tell")


def test_damage_to_the_neighbours_is_told_apart_from_the_rest(untouched):
    near, rest = check_retain_classes(untouched)
    assert (near.status, rest.status, len(near.parts)) == ("passed", "passed", 3)
    names = np.array(untouched.class_names)[untouched.labels]
    is_near = np.isin(names, list(near.parts))[:, None]
    for hit, expected in ((is_near, ["failed", "passed"]), (~is_near, ["passed", "failed"])):
        after = np.where(hit, untouched.text_embeddings[0], untouched.before)
        findings = check_retain_classes(replace(untouched, after=after))
        assert [each.status for each in findings] == expected


def test_damage_to_another_dataset(untouched):
    evidence = replace(untouched, outside=untouched.retained)
    classes = evidence.class_names, evidence.text_embeddings
    assert check_outside_dataset(evidence, *classes).status == "passed"
    shuffled = replace(evidence, after=evidence.before[::-1])
    assert check_outside_dataset(shuffled, *classes).status == "failed"


def test_precision_is_the_concepts_share_of_the_top(untouched):
    after = untouched.before.copy()
    after[untouched.heldout] = untouched.text_embeddings[0]
    after[untouched.heldout[:4]] *= -1
    finding = check_text_search(replace(untouched, after=after))
    count = len(untouched.heldout)
    assert finding.after == (count - 4) / count
    assert finding.parts["chance"][0] == count / (count + len(untouched.retained))
