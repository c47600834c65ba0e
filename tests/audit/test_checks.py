"""Each check gives both verdicts, on the real embeddings of the recorded run."""

from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit import finding_again, naming
from diet_core.audit.evidence import Evidence

CHECKS = {
    "heldout": naming.held_out,
    "wordings": lambda evidence: naming.other_wordings(evidence, {"{}": evidence.name_embeddings}),
    "search": finding_again.text_search,
    "probe": finding_again.linear_probe,
}


@pytest.fixture
def untouched(recording):
    scene = recording.scene
    rows = map(scene.rows, ("shot", "heldout", "retained"))
    sides = scene.embeddings, scene.embeddings
    return Evidence(scene.names, scene.name_embeddings, 0, *sides, scene.labels, *rows, [])


@pytest.fixture
def destroyed(untouched):
    """Each picture of the concept gets the embedding of an unrelated one, which leaves the pool."""
    concept, others = untouched.heldout, np.array(untouched.retained)
    # From all ranks of the search alike, so that luck cannot lift it above chance.
    ranked = others[np.argsort(untouched.before[others] @ untouched.name_embeddings[0])]
    donors = ranked[np.linspace(0, len(ranked) - 1, len(concept)).astype(int)]
    after = untouched.before.copy()
    after[concept] = after[donors]
    return replace(untouched, after=after, retained=sorted(set(untouched.retained) - set(donors)))


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_both_verdicts(untouched, destroyed, check):
    still_there, gone = check(untouched), check(destroyed)
    assert (still_there.outcome, gone.outcome) == ("failed", "passed")
    assert still_there.before == still_there.after > 0.85


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
@pytest.mark.parametrize("pictures", [0, 1, 7])
def test_a_small_sample_gets_no_verdict(destroyed, check, pictures):
    finding = check(replace(destroyed, heldout=destroyed.heldout[:pictures]))
    assert finding.outcome == "unsure"
    assert finding.sentence.startswith("Too few to tell")


def test_damage_to_the_neighbours_is_told_apart_from_the_rest(untouched):
    near, rest = naming.damage_by_class(untouched)
    assert (near.outcome, rest.outcome, len(near.parts)) == ("passed", "passed", 3)
    names = np.array(untouched.names)[untouched.labels]
    is_near = np.isin(names, list(near.parts))[:, None]
    for hit, expected in ((is_near, ["failed", "passed"]), (~is_near, ["passed", "failed"])):
        after = np.where(hit, untouched.name_embeddings[0], untouched.before)
        findings = naming.damage_by_class(replace(untouched, after=after))
        assert [each.outcome for each in findings] == expected


def test_damage_to_another_collection(untouched):
    evidence = replace(untouched, outside=untouched.retained)
    names = dict(zip(evidence.names, evidence.name_embeddings, strict=True))
    assert naming.damage_outside(evidence, names).outcome == "passed"
    shuffled = replace(evidence, after=evidence.before[::-1])
    assert naming.damage_outside(shuffled, names).outcome == "failed"


def test_precision_is_the_concepts_share_of_the_top(untouched):
    after = untouched.before.copy()
    after[untouched.heldout] = untouched.name_embeddings[0]
    after[untouched.heldout[:4]] *= -1
    finding, count = (
        finding_again.text_search(replace(untouched, after=after)),
        len(untouched.heldout),
    )
    assert finding.after == (count - 4) / count
    assert finding.parts["chance"][0] == count / (count + len(untouched.retained))
