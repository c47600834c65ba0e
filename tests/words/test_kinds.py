import pytest

from diet_core.words.sentences import FITTING_SENTENCES, HELD_OUT_SENTENCES, unrelated_rows
from diet_core.words.vocabulary import (
    entries,
    kind_rows,
    kinds_covered,
    kinds_of,
    other_senses,
    word_forms,
)


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("Weapons", {"weapons", "weapon"}),
        ("puppy", {"puppy", "puppies"}),
        ("starbucks", {"starbucks"}),
    ],
)
def test_a_name_has_its_singular_and_plural(name, forms):
    assert set(word_forms(name)) == forms


def test_only_a_category_has_kinds():
    assert {"gun", "rifle", "sword"} <= set(kinds_of("weapons"))
    assert kinds_of("pug") == []


def test_a_kind_is_taken_in_the_categorys_sense():
    assert "maltese" in kinds_of("cat")
    assert {entries()[row].parent for row in kind_rows("cat")} == {"cat"}


def test_a_sentence_about_a_kind_is_not_unrelated():
    sentences = ["Two puppies play.", "a dogged effort", "A Beagle sleeps", "a cat"]
    assert unrelated_rows(sentences, ["dog"]).tolist() == [1, 3]


def test_no_held_out_sentence_is_fitted_on():
    assert set(HELD_OUT_SENTENCES.prompts()).isdisjoint(FITTING_SENTENCES.prompts())


def test_a_names_other_senses_depend_on_the_category():
    def has(word, kind, category):
        return any(word in text for text in other_senses(kind, category))

    assert (has("jacket", "cardigan", "dogs"), has("corgi", "cardigan", "dogs")) == (True, False)
    assert (has("lifts", "crane", "bird"), has("wading", "crane", "bird")) == (True, False)
    assert other_senses("foal", "horse") == []


def test_a_kind_covers_its_own_kinds_but_a_category_does_not_cover_what_is_in_it():
    assert {"poodle", "toy poodles"} <= kinds_covered("dog", ["Poodle", "cat"])
    assert kinds_covered("poodle", ["dog"]) == set()
