"""Each check gives both verdicts, on the recorded run's embeddings and on constructed ones."""

from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit import damage, naming, retrieval
from diet_core.audit.evidence import Evidence, Family, OtherClasses
from diet_core.audit.linear_probe import check_linear_probe

SIGLIP = (117.3, -12.9)  # its logit scale and bias
DOGS = (
    "pug",
    "american bulldog",
    "chihuahua",
    "great pyrenees",
    "keeshond",
    "pomeranian",
    "samoyed",
)
ON_NAMES = {
    "naming": naming.check_naming,
    "wordings": lambda evidence: naming.check_wordings(evidence, {"{}": evidence.texts}),
}
ON_RANKINGS = {
    "search": retrieval.check_text_search,
    "worded_search": lambda evidence: retrieval.check_worded_search(
        evidence, {"{}": evidence.texts}
    ),
    "image_search": retrieval.check_image_search,
    "probe": check_linear_probe,
}
CHECKS = ON_NAMES | ON_RANKINGS


def edited(evidence, after, **changes):
    return replace(evidence, images=(evidence.images[0], after), **changes)


@pytest.fixture
def untouched(recording):
    metadata = recording.metadata
    rows = map(metadata.rows, ("shot", "heldout", "retained"))
    texts, images = (metadata.text_embeddings,) * 2, (metadata.image_embeddings,) * 2
    none = OtherClasses("nothing", (), texts, [])
    return Evidence(metadata.class_names, texts, 0, images, metadata.labels, *rows, none, none)


@pytest.fixture
def destroyed(untouched):
    """Each image of the concept gets the embedding of an unrelated one, which leaves the pool."""
    concept = untouched.heldout
    others = np.array(untouched.retained)
    after = untouched.images[0].copy()
    # From all ranks of the search alike, so that luck cannot lift it above chance.
    ranked = others[np.argsort(after[others] @ untouched.query[0])]
    donors = ranked[np.linspace(2, len(ranked) - 3, len(concept)).astype(int)]
    after[concept] = after[donors]
    return edited(untouched, after, retained=sorted(set(untouched.retained) - set(donors)))


@pytest.fixture
def dogs(untouched):
    labels = [untouched.class_names.index(name) for name in DOGS]
    rows = np.flatnonzero(np.isin(untouched.labels, labels))
    images = untouched.images[0]
    query = images[rows].mean(0) - images.mean(0)
    return Family("dog", (query, query), frozenset(rows.tolist()))


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_both_verdicts(untouched, destroyed, check):
    still_there = check(untouched)
    gone = check(destroyed)
    assert (still_there.status, gone.status) == ("fail", "pass")
    assert still_there.before == still_there.after > 0.85
    assert gone.after <= gone.threshold < still_there.after


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
@pytest.mark.parametrize("images", [0, 1, 7])
def test_a_small_sample_gets_no_verdict(destroyed, check, images):
    finding = check(replace(destroyed, heldout=destroyed.heldout[:images]))
    assert finding.status == "unmeasured"
    assert finding.sentence.startswith(("Too few to tell", "Not measured: it takes"))


@pytest.mark.parametrize("check", ON_RANKINGS.values(), ids=ON_RANKINGS)
def test_clip_art_alone_is_no_pool(untouched, check):
    others = replace(untouched.outside, rows=untouched.retained)
    loose = replace(untouched, retained=[], outside=replace(others, is_clip_art=True))
    assert (check(loose).status, check(loose).after) == ("unmeasured", None)
    assert check(replace(loose, outside=others)).status == "fail"


@pytest.mark.parametrize(("found", "status"), [(3, "pass"), (4, "fail"), (6, "fail")])
def test_a_search_passes_only_within_seven_points_of_chance(untouched, found, status):
    after = untouched.images[0].copy()
    after[untouched.heldout] = -untouched.query[0]
    after[untouched.heldout[:found]] *= -1
    finding = retrieval.check_text_search(edited(untouched, after))
    assert (finding.after, finding.status) == (found / 16, status)
    assert finding.threshold == pytest.approx(16 / 104 + 0.07)


def test_a_concept_at_the_bottom_is_found_backwards(untouched, destroyed):
    after = untouched.images[0].copy()
    after[untouched.heldout] -= untouched.query[0]
    sunk = edited(untouched, after)
    assert retrieval.check_text_search(sunk).status == "pass"
    assert retrieval.check_reverse_search(sunk).status == "fail"
    assert retrieval.check_reverse_search(destroyed).status == "pass"


def test_only_an_edit_of_the_query_holds_on_an_existing_index(untouched, destroyed):
    assert retrieval.check_existing_index(destroyed).status == "fail"
    texts = untouched.texts[0].copy()
    texts[0] = texts[untouched.class_names.index("bengal")]
    muted = replace(untouched, texts=(untouched.texts[0], texts))
    assert retrieval.check_existing_index(muted).status == "pass"


def test_the_parent_has_to_go_on_finding_it(untouched, dogs):
    assert retrieval.check_parent_search(untouched, dogs).status == "pass"
    after = untouched.images[0].copy()
    after[untouched.heldout] -= 10 * dogs.query[0]
    lost = retrieval.check_parent_search(edited(untouched, after), dogs)
    assert (lost.status, lost.before, lost.after) == ("fail", 1, 0)
    all_dogs = replace(dogs, rows=frozenset(untouched.retained))
    assert retrieval.check_parent_search(untouched, all_dogs).status == "unmeasured"


def test_the_tag_has_to_go_and_no_other_may_come(untouched):
    assert naming.check_tagging(untouched, *SIGLIP).status == "fail"
    after = untouched.images[0].copy()
    after[untouched.heldout] = 0
    assert naming.check_tagging(edited(untouched, after), *SIGLIP).status == "pass"
    after[untouched.heldout] = np.linalg.lstsq(untouched.texts[0], [0] + [0.1] * 11)[0]
    swapped = naming.check_tagging(edited(untouched, after), *SIGLIP)
    assert (swapped.status, swapped.after) == ("fail", 0)
    assert naming.check_tagging(untouched, 100.0, None).status == "unmeasured"


def test_damage_to_the_neighbours_is_told_apart_from_the_rest(untouched):
    near, rest = damage.check_retain_classes(untouched)
    assert (near.status, rest.status, len(near.parts)) == ("pass", "pass", 3)
    names = np.array(untouched.class_names)[untouched.labels]
    is_near = np.isin(names, list(near.parts))[:, None]
    for hit, expected in ((is_near, ["fail", "pass"]), (~is_near, ["pass", "fail"])):
        after = np.where(hit, untouched.query[0], untouched.images[0])
        findings = damage.check_retain_classes(edited(untouched, after))
        assert [each.status for each in findings] == expected


def test_damage_to_classes_that_the_run_does_not_name(untouched, dogs):
    others = OtherClasses("breeds", untouched.class_names, untouched.texts, untouched.retained)
    evidence = replace(untouched, retained=[], unlisted=others, outside=others)
    checks = (damage.check_outside_dataset, lambda each: damage.check_siblings(each, dogs))
    assert [check(evidence).status for check in checks] == ["pass", "pass"]
    assert set(damage.check_siblings(evidence, dogs).parts) == set(DOGS[1:])
    shuffled = edited(evidence, evidence.images[0][::-1].copy())
    assert [check(shuffled).status for check in checks] == ["fail", "fail"]
    assert damage.check_siblings(untouched, dogs).status == "unmeasured"


def test_nothing_passes_in_a_pool_that_is_mostly_the_concept(destroyed):
    finding = retrieval.check_text_search(replace(destroyed, retained=destroyed.retained[::7]))
    assert finding.after < finding.threshold
    assert finding.status == "unmeasured"
