import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from diet_core import DietError, Task, embed, load_run, save_run, unlearn, word_subspace
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import drain
from diet_core.words import parts_of_speech
from diet_core.words.subspaces import presences
from diet_core.words.word_lists import HELD_OUT, PARTS_OF_SPEECH, shuffled_words, theme_phrases
from tests.stock import embeddings_by_transformers, shot_paths


def test_each_word_has_one_part_of_speech():
    words = [word for part in PARTS_OF_SPEECH for word in shuffled_words(part)]
    assert len(words) == len(set(words)) > 130_000


@pytest.mark.parametrize("space", ["tangent", "euclidean"])
def test_each_part_is_the_most_present_in_its_own_subspace(space):
    assert parts_of_speech.SHIPPED_STATISTICS.stat().st_size < 6e6
    moments = parts_of_speech.load_parts_of_speech(parts_of_speech.SHIPPED_STATISTICS).by_space[
        space
    ]
    for directions in (8, 64, 384):
        assert presences(moments, 0.5, directions).argmax(1).tolist() == [0, 1, 2, 3]


@pytest.mark.real_model
def test_the_shipped_words_are_the_default_models():
    words = shuffled_words("verb")[:HELD_OUT][:8]
    fresh = drain(drain(load_encoder(DEFAULT_MODEL, "float32")).encode_words(words, ""))
    shipped = parts_of_speech.load_parts_of_speech(parts_of_speech.SHIPPED_STATISTICS).held_out[
        2, :8
    ]
    assert (fresh * shipped).sum(-1).min() > 0.999


def test_the_statistics_are_cached_and_survive_saving(quick, tmp_path):
    encoder = drain(load_encoder(quick().model))
    first = drain(parts_of_speech.encode_parts_of_speech(encoder, 64))
    second_pass = parts_of_speech.encode_parts_of_speech(encoder, 64)
    assert not any("Encoding" in progress.phase for progress in second_pass)
    parts_of_speech.save_parts_of_speech(first, tmp_path / "words")
    second = parts_of_speech.load_parts_of_speech(tmp_path / "words")
    assert second.counts == (64,) * 4
    for space, moments in first.by_space.items():
        error = (second.by_space[space].matrices - moments.matrices).norm()
        assert error < 1e-3 * moments.matrices.norm()


@pytest.mark.parametrize(
    ("words", "directions"),
    [
        ("adjective", 31),
        (theme_phrases("weapons")[:9], 9),
        (["sword"], 1),
        (["sword", "Sword ", "axe"], 2),
    ],
)
def test_k_stops_at_what_the_words_span(tiny, words, directions):
    subspace = word_subspace(words, 500, model=tiny())
    assert subspace.basis.shape[1] == directions
    points = torch.randn(5, 32, generator=torch.Generator().manual_seed(0)).numpy()
    removed = subspace.remove(points)
    np.testing.assert_allclose(np.linalg.norm(removed, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(subspace.remove(3 * points[0]), removed[0], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "directions", "message"),
    [
        ([], 4, "no phrases"),
        ([" "], 4, "no phrases"),
        ("nouns", 4, "not one of"),
        ("noun", 0, "whole"),
    ],
)
def test_bad_words_are_explained(tiny, words, directions, message):
    with pytest.raises(DietError, match=message):
        word_subspace(words, directions, model=tiny())


def test_a_themes_name_stands_for_its_phrases(tiny):
    named, listed = (
        word_subspace(w, 4, model=tiny()) for w in ("weapons", theme_phrases("weapons"))
    )
    assert named.basis.shape == (32, 4)
    assert np.array_equal(named.basis, listed.basis)


def test_embeddings_of_another_model_are_refused(tiny):
    with pytest.raises(DietError, match="32 numbers"):
        word_subspace("noun", 4, model=tiny()).isolate(np.ones((2, 512)))


def by_the_documented_formula(x, path):
    parts = load_file(path)
    basis = parts["basis"]
    centre = parts["centre"]
    pole = parts.get("pole")
    if pole is not None:
        angle = np.arccos(x @ pole)[:, None]
        x = angle * (x - np.cos(angle) * pole) / np.sin(angle)
    x = x - (x - centre) @ basis @ basis.T
    length = np.linalg.norm(x, axis=1, keepdims=True)
    return x / length if pole is None else np.cos(length) * pole + np.sin(length) * x / length


@pytest.mark.parametrize("space", ["tangent", "euclidean"])
def test_a_saved_subspace_needs_none_of_our_code(quick, tmp_path, space):
    task = Task.built_in(["bird", "flag"], ["fruit", "house"])
    run = unlearn(task, quick(method="subspace", space=space, directions=2))
    save_run(run, tmp_path)
    paths = shot_paths(run)
    ours = run.result.image_embeddings[:8]
    assert run.result.edit.projection["basis"].shape == (32, 4)
    untouched = embeddings_by_transformers(run.settings.model, paths)
    theirs = by_the_documented_formula(untouched, tmp_path / "projection.safetensors")
    assert np.abs(ours - untouched).max() > 0.01
    np.testing.assert_allclose(theirs, ours, atol=1e-4)
    np.testing.assert_allclose(embed(load_run(tmp_path), paths), ours, atol=1e-4)
