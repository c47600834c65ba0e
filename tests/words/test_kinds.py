import pytest

from diet_core.words.sentences import FITTING_SENTENCES, HELD_OUT_SENTENCES, unrelated_rows
from diet_core.words.vocabulary import entries, kind_rows, kinds_of, word_forms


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
