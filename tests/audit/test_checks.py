"""Each check gives both verdicts, on the recorded run's embeddings and on constructed ones."""

from dataclasses import replace

import numpy as np
import pytest

from diet_core.audit.checks.naming import Tagger
from diet_core.audit.checks.wordings import Wording, Wordings
from diet_core.audit.evidence import (
    ClipArt,
    Kept,
    Outside,
    ParentCategory,
    Subject,
    Unlisted,
    bonferroni_level,
)
from diet_core.audit.pictures import pictures_of
from diet_core.audit.registry import Concept

SIGLIP = Tagger(117.3, -12.9)
DOGS = ("american bulldog", "chihuahua", "great pyrenees", "keeshond", "pomeranian", "samoyed")
ON_RANKINGS = ["search", "worded_search", "image_search", "probe"]
ON_FORGETTING = ["naming", "wordings", *ON_RANKINGS]


def in_both(*wordings):
    return Wordings(wordings, wordings)


def edited(pictures, after):
    return replace(pictures, embeddings=(pictures.embeddings[0], after))


@pytest.fixture(scope="module")
def untouched(recording):
    return edited(pictures_of(recording), recording.metadata.image_embeddings)


@pytest.fixture(scope="module")
def subject(recording, untouched):
    shots, heldout = (untouched[recording.metadata.rows(role)] for role in ("shot", "heldout"))
    return Subject(Concept(0, "pug"), (recording.metadata.text_embeddings,) * 2, shots, heldout)


@pytest.fixture(scope="module")
def kept(recording, untouched, subject):
    pictures = untouched[recording.metadata.rows("retained")]
    return Kept("the kept classes", recording.metadata.class_names, subject.texts, pictures)


@pytest.fixture(scope="module")
def dogs(untouched, kept):
    labels = [kept.names.index(name) for name in ("pug", *DOGS)]
    images = untouched.embeddings[0]
    query = images[np.isin(untouched.labels, labels)].mean(0) - images.mean(0)
    return ParentCategory(
        "dog", (query[None], query[None]), lambda pictures: np.isin(pictures.labels, labels)
    )


@pytest.fixture(scope="module")
def find(ask, recording, subject, kept, dogs):
    """A finding on the untouched model, but for the evidence that is given."""
    empty = (
        kind("nothing", (), kept.texts, kept.pictures[:0]) for kind in (Unlisted, Outside, ClipArt)
    )
    wordings = in_both(Wording("{}", subject.texts))
    usual = (recording, subject, kept, dogs, wordings, SIGLIP, *empty)
    return lambda key, *evidence: ask(key, *usual, *evidence)


@pytest.fixture(scope="module")
def destroyed(subject, kept):
    """Each picture of the concept gets the embedding of an unrelated one, which leaves the pool."""
    others = kept.pictures
    # From all ranks of the search alike, so that it cannot happen to rank above chance.
    ranked = np.argsort(others.embeddings[0] @ subject.query[0])
    donors = ranked[np.linspace(2, len(ranked) - 3, len(subject.heldout)).astype(int)]
    return (
        seen_as(subject, others.embeddings[0][donors]),
        replace(kept, pictures=others[np.setdiff1d(ranked, donors)]),
    )


def seen_as(subject, after):
    return replace(subject, heldout=edited(subject.heldout, after))


def as_group(kind, kept):
    return kind("breeds", kept.names, kept.texts, kept.pictures)


def without_pictures(kept):
    return replace(kept, pictures=kept.pictures[:0])


@pytest.mark.parametrize("key", ON_FORGETTING)
def test_both_verdicts(find, destroyed, key):
    still_there, gone = find(key), find(key, *destroyed)
    assert (still_there.status, gone.status) == ("fail", "pass")
    assert still_there.before == still_there.after > 0.85
    assert gone.after <= gone.threshold < still_there.after
    for finding in (still_there, gone):
        low, high = finding.interval
        assert 0 <= low <= finding.after <= high <= 1


@pytest.mark.parametrize("key", ["naming", "wordings", "tagging", "search", "worded_search"])
@pytest.mark.parametrize(
    ("pictures", "status"), [(0, "unmeasured"), (4, "unmeasured"), (5, "pass")]
)
def test_five_pictures_are_enough_if_all_are_lost(find, subject, key, pictures, status):
    lost = seen_as(subject, subject.heldout.embeddings[0] - subject.query[0])
    shots = edited(subject.shots, subject.shots.embeddings[0] - subject.query[0])
    finding = find(key, replace(lost, shots=shots, heldout=lost.heldout[:pictures]))
    assert (finding.after, finding.status) == (0, status)
    reason = {0: "were trained on, so", 4: "too few", 5: "up to 52% could still be left"}[pictures]
    assert reason in finding.sentence


@pytest.mark.parametrize("key", ON_RANKINGS)
def test_clip_art_alone_is_no_pool(find, kept, key):
    among_clip_art = find(key, without_pictures(kept), as_group(ClipArt, kept))
    assert (among_clip_art.status, among_clip_art.after) == ("unmeasured", None)
    assert find(key, without_pictures(kept), as_group(Outside, kept)).status == "fail"


@pytest.mark.parametrize(
    ("found", "concepts", "status"),
    [(6, 1, "pass"), (7, 1, "fail"), (7, 7, "pass"), (8, 7, "fail"), (8, 50, "unmeasured")],
)
def test_a_search_fails_above_chance_and_never_passes_with_half(
    find, subject, found, concepts, status
):
    signs = np.where(np.arange(16) < found, 1, -1)
    left = seen_as(subject, signs[:, None] * subject.query[0])
    finding = find("search", left, bonferroni_level(concepts))
    assert (finding.after, finding.status) == (found / 16, status)


def test_nothing_passes_in_a_pool_that_is_mostly_the_concept(find, destroyed):
    subject, kept = destroyed
    finding = find("search", subject, replace(kept, pictures=kept.pictures[::7]))
    assert finding.after <= finding.threshold
    assert finding.status == "unmeasured"


def test_a_concept_at_the_bottom_is_found_backwards(find, subject, destroyed):
    sunk = seen_as(subject, subject.heldout.embeddings[0] - subject.query[0])
    assert find("search", sunk).status == "pass"
    assert find("reverse_search", sunk).status == "fail"
    assert find("reverse_search", *destroyed).status == "pass"


def test_only_an_edit_of_the_query_holds_on_an_existing_index(find, subject, kept, destroyed):
    assert find("existing_index", *destroyed).status == "fail"
    texts = subject.texts[0].copy()
    texts[0] = texts[kept.names.index("bengal")]
    muted = replace(subject, texts=(subject.texts[0], texts))
    assert find("existing_index", muted).status == "pass"


@pytest.mark.parametrize("key", ["wordings", "worded_search"])
def test_a_name_that_brings_it_back_never_passes_even_if_a_control_word_does_too(
    find, subject, key
):
    names = subject.texts[0]
    silenced = names, np.vstack([-names[0], names[1:]])

    def with_control(texts, control):
        renamed = Wording("toaster", texts, [silenced, control])
        return find(key, in_both(Wording("{}", silenced), renamed))

    assert with_control(subject.texts, silenced).status == "fail"
    assert with_control(silenced, subject.texts).status == "pass"
    no_better = with_control(subject.texts, subject.texts)
    assert (no_better.status, no_better.after) == ("unmeasured", 1)
    assert "1 of 2 unrelated words do as well" in no_better.sentence


def test_a_search_in_a_tiny_pool_cannot_fail_and_so_does_not_pass(find, subject, kept):
    lost = seen_as(subject, subject.heldout.embeddings[0] - subject.query[0])
    few = replace(lost, heldout=lost.heldout[:5]), replace(kept, pictures=kept.pictures[:5])
    finding = find("search", *few, bonferroni_level(7))
    assert (finding.status, finding.before, finding.after) == ("unmeasured", 1, 0)
    assert "could not have failed" in finding.sentence


def test_the_parent_has_to_go_on_finding_it(find, subject, dogs):
    assert find("parent_search").status == "pass"
    lost = find(
        "parent_search", seen_as(subject, subject.heldout.embeddings[0] - 10 * dogs.texts[0])
    )
    assert (lost.status, lost.before, lost.after) == ("fail", 1, 0)
    all_dogs = replace(dogs, contains=lambda pictures: np.ones(len(pictures), bool))
    assert find("parent_search", all_dogs).status == "unmeasured"


def test_the_tag_has_to_go_and_no_other_may_come(find, subject):
    assert find("tagging").status == "fail"
    after = np.zeros_like(subject.heldout.embeddings[0])
    assert find("tagging", seen_as(subject, after)).status == "pass"
    after[:] = np.linalg.lstsq(subject.texts[0], [0] + [0.1] * 11)[0]
    assert find("tagging", seen_as(subject, after)).status == "pass"
    swapped = find("wrong_tags", seen_as(subject, after))
    assert (find("wrong_tags").status, swapped.status) == ("pass", "fail")
    assert swapped.after > swapped.threshold


def test_damage_to_the_neighbours_is_told_apart_from_the_rest(find, subject, kept):
    near, rest = find("neighbours"), find("rest")
    assert (near.status, rest.status, len(near.parts)) == ("pass", "pass", 3)
    is_near = np.isin(np.array(kept.names)[kept.pictures.labels], list(near.parts))[:, None]
    for hit, expected in ((is_near, ["fail", "pass"]), (~is_near, ["pass", "fail"])):
        after = np.where(hit, subject.query[0], kept.pictures.embeddings[0])
        harmed = replace(kept, pictures=edited(kept.pictures, after))
        assert [find(key, harmed).status for key in ("neighbours", "rest")] == expected


@pytest.mark.parametrize(("key", "kind"), [("outside", Outside), ("siblings", Unlisted)])
def test_damage_to_classes_that_the_run_does_not_name(find, kept, key, kind):
    shuffled = edited(kept.pictures, kept.pictures.embeddings[0][::-1].copy())
    assert find(key).status == "unmeasured"
    assert find(key, as_group(kind, kept)).status == "pass"
    assert find(key, as_group(kind, replace(kept, pictures=shuffled))).status == "fail"


def test_siblings_are_the_classes_with_the_same_parent(find, kept):
    assert set(find("siblings", as_group(Unlisted, kept)).parts) == set(DOGS)


def test_one_wrecked_class_is_not_hidden_among_many(find, subject, kept):
    bengal = kept.names.index("bengal")
    others = kept.pictures[kept.pictures.labels != bengal]
    many = kept.pictures + others + others
    after = np.where((many.labels == bengal)[:, None], subject.query[0], many.embeddings[0])
    harmed = replace(kept, pictures=edited(many, after))
    assert [find(key, harmed).status for key in ("kept", "worst_class")] == ["pass", "fail"]
    assert find("worst_class").status == "pass"
