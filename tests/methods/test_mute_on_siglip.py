"""What Mute catches and lets through, on the default model."""

from functools import cache

import pytest

from diet_core import DietError, Settings, Task, load_run, unlearn
from diet_core.io.edited_model import load_base_model
from diet_core.models.encoder import Encoder
from diet_core.records.verdict_limits import MUTED_COSINE
from diet_core.utils.progress import drain
from diet_core.words.vocabulary import related_words

pytestmark = pytest.mark.real_model


@cache
def muted(concepts, **settings):
    return unlearn(Task.from_pictures([], concepts), Settings(method="mute", **settings))


def cosines(run, queries):
    backbone = load_base_model(run)
    features = drain(Encoder(backbone, "float32").text_features(queries))
    models = (backbone, backbone.edited(run.result.edit))
    before, after = (model.embed_text_features(features).numpy() for model in models)
    return dict(zip(queries, (before * after).sum(-1), strict=True))


def assert_catches(run, caught, passing):
    assert [query for query, cosine in cosines(run, caught).items() if cosine > 0.5] == []
    assert [query for query, cosine in cosines(run, passing).items() if cosine < 0.99] == []
    assert run.result.sentence_check.share <= 0.003


def test_names_go_in_any_wording_and_sense_but_their_siblings_stay():
    run = muted("pug, pikachu, rembrandt, havana", also="carlin", spare="pug nose")
    assert_catches(
        run,
        caught=[
            *("A cute PUG on a sofa", "my favourite carlin", "Pikachus", "rembrandt's portraits"),
            *("a havana, a type of pet", "streets of havana"),
        ],
        passing=["pug nose", "dog", "french bulldog", "mewtwo", "mudkip", "vermeer", "frans hals"],
    )
    assert run.metadata.retain[0] == "dog"


def test_a_category_goes_with_its_kinds_but_not_with_phrases_that_share_its_word():
    run = muted("dog, weapons, apple", spare="poodle")
    assert_catches(
        run,
        caught=["a dog on a couch", "puppy", "a photo of a beagle.", "gun", "rifles", "an apple"],
        passing=["poodle", "hot dog", "apple pie", "a cat on a couch", "a table full of cakes"],
    )
    kinds = {query.text for query in run.result.neighbours if query.relation == "kind"}
    assert {"puppy", "sword"} <= kinds
    assert kinds.isdisjoint(run.metadata.retain)


def test_a_kinds_name_keeps_its_other_meanings_and_a_spared_kind_keeps_its_own_kinds():
    assert_catches(
        muted("dog, weapons, apple", spare="poodle"),
        caught=["cardigan welsh corgi", "pembroke welsh corgi", "a boxer puppy", "maltese"],
        passing=[
            "a woman wearing a blue cardigan",
            "pembroke castle",
            "manx",
            "toy poodle",
            "delicious",
        ],
    )


def test_the_table_says_of_each_text_what_a_search_for_it_says():
    run = muted("dog, weapons, apple", spare="poodle")
    listed = {query.text: query.is_caught for query in run.result.neighbours}
    assert {"cardigan", "papillon"} <= listed.keys()
    searched = {text: cosine < MUTED_COSINE for text, cosine in cosines(run, list(listed)).items()}
    assert listed == searched


def test_no_name_is_kept_unasked_that_a_kind_also_goes_by():
    run = muted("dog, bombay")
    assert related_words("dog").isdisjoint(run.metadata.retain)
    assert_catches(run, caught=["a photo of a maltese."], passing=["cat"])


def test_its_weights_are_of_the_size_of_the_layers_own():
    run = muted("dog, weapons, apple", spare="poodle")
    backbone = load_base_model(run)
    for name, new in backbone.edited_tensors(run.result.edit).items():
        assert new.abs().max() < 10 * backbone.model.get_parameter(name).abs().max()


def test_keeping_the_name_under_another_spelling_is_refused():
    with pytest.raises(DietError, match=r"too much like .*(to spare|a spared query)"):
        muted("pug", spare="pug!")


def test_it_does_not_go_on_from_a_released_edit_that_mutes_other_sentences(request):
    released = load_run(request.config.rootpath / "tests/samples/released-mute-weapons")
    with pytest.raises(DietError, match=r"The earlier run changes \d+ of 991 everyday sentences"):
        unlearn(Task.from_pictures([], "pug").after(released), Settings(method="mute"))
