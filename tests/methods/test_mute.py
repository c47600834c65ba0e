from functools import cache

import numpy as np
import pytest
import torch

from diet_core import DietError, Task, embed, export_merged, load_run, save_run, unlearn
from diet_core.audit.verdict import judge
from diet_core.figures.run_view import run_view
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.methods.mute import units
from diet_core.methods.mute.examples import others_in_script
from diet_core.methods.mute.units import GATE_THRESHOLD, GateExamples, GateFitter
from diet_core.records.edit import Edit
from diet_core.words.sentences import HELD_OUT_SENTENCES
from diet_core.words.shared_prompts import SharedPrompts
from tests.stock import embeddings_by_text_tower, shot_paths, text_embeddings_by_library

FAMILIES = ["siglip", "clip", "open_clip"]


@pytest.fixture(scope="module")
def muted_pug(quick):
    @cache
    def run_on(family="siglip"):
        run = unlearn(Task.from_pictures([], "pug", "cup, café"), quick(family, method="mute"))
        # Far more than any tolerance below.
        assert run.texts_after[0] @ run.metadata.text_embeddings[0] < 0.5
        return run

    return run_on


def prompts_of(run):
    return [run.settings.template.format(name) for name in run.metadata.class_names]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_exported_weights_and_the_adapter_give_the_runs_texts(
    muted_pug, tiny, tmp_path, family
):
    run = muted_pug(family)
    export_merged(run, tmp_path / "model")
    library_texts = text_embeddings_by_library(tmp_path / "model", prompts_of(run))
    # Where a name lies on a gate's steep slope, float32 alone moves it by about 0.001.
    np.testing.assert_allclose(library_texts, run.texts_after, atol=5e-3)
    save_run(run, tmp_path / "run")
    if family != "open_clip":
        library_texts = text_embeddings_by_library(
            tiny(family), prompts_of(run), tmp_path / "run/adapter"
        )
        np.testing.assert_allclose(library_texts, run.texts_after, atol=1e-3)
    assert run_view(load_run(tmp_path / "run")) == run_view(run)


def test_pictures_are_only_measured(small_task, quick):
    settings = quick(method="mute", template=small_task.template)
    measured = unlearn(small_task, settings)
    alone = unlearn(Task.from_pictures([], "bird", small_task.retain), settings)
    np.testing.assert_array_equal(measured.texts_after, alone.texts_after)
    np.testing.assert_array_equal(
        measured.result.image_embeddings, measured.metadata.image_embeddings
    )


@pytest.mark.parametrize("family", ["siglip", "open_clip"])
@pytest.mark.parametrize("order", [("guarded", "mute"), ("mute", "guarded")])
def test_it_joins_guarded_in_one_edit(small_task, quick, family, order):
    alone = {method: unlearn(small_task, quick(family, method=method)) for method in order}
    both = unlearn(small_task.after(alone[order[0]]), quick(family, method=order[1]))
    np.testing.assert_allclose(both.texts_after, alone["mute"].texts_after, atol=1e-5)
    images = embed(both, shot_paths(both))
    np.testing.assert_allclose(images, alone["guarded"].result.image_embeddings[:4], atol=1e-4)
    assert np.abs(images - both.metadata.image_embeddings[:4]).max() > 0.01
    assert np.abs(both.texts_after - both.metadata.text_embeddings).max() > 0.01
    cosines = both.result.image_embeddings[:4] @ both.texts_after.T
    np.testing.assert_allclose(both.epoch_logs[-1].shot_cosines, cosines, atol=1e-5)


def test_the_command_needs_only_a_name_and_its_run_repeats(diet, tiny, tmp_path):
    flags = ["--also", "mops", "--also", "carlin, doguillo", "--spare", "a jug, a type of pot"]
    task = ["--method", "mute", "--concept", "pug", "--model", tiny(), *flags]
    assert diet("unlearn", *task, "--out", tmp_path / "a")[0] == 0
    assert diet("repeat", tmp_path / "a", "--out", tmp_path / "b")[0] == 0
    first, second = (load_run(tmp_path / name) for name in "ab")
    np.testing.assert_array_equal(first.texts_after, second.texts_after)
    relations = {neighbour.text: neighbour.relation for neighbour in first.result.neighbours}
    muted = [text for text, relation in relations.items() if relation == "muted"]
    assert muted == ["pug", "mops", "carlin", "doguillo"]
    assert relations["a jug, a type of pot"] == "spared"
    assert relations["pug nose"] == "similar words"


def test_after_a_run_it_is_measured_on_that_runs_pictures(diet, small_task, quick, tmp_path):
    save_run(first := unlearn(small_task, quick(method="guarded")), tmp_path / "a")
    flags = ["--method", "mute", "--concept", "Bird", "--after", tmp_path / "a"]
    assert diet("unlearn", *flags, "--out", tmp_path / "b")[0] == 0
    second = load_run(tmp_path / "b")
    assert second.metadata.images == first.metadata.images
    assert second.result.edit.changes_images and second.result.edit.changes_texts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_embed_gives_a_row_for_each_line(diet, muted_pug, tmp_path, encoding):
    run = muted_pug()
    save_run(run, tmp_path / "run")
    queries = tmp_path / "queries.txt"
    queries.write_bytes("\r\n".join([*prompts_of(run), "", ""]).upper().encode(encoding))
    flags = ["--run", tmp_path / "run", "--text", queries, "--out", tmp_path / "x.npy"]
    assert diet("embed", *flags)[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), run.texts_after, atol=1e-3)
    queries.write_text("a\n\nb\n")
    assert "Line 2" in diet("embed", *flags, "--force")[1]


def test_a_spared_prompt_is_let_through():
    generator = torch.Generator().manual_seed(0)
    background = 2 + torch.randn(400, 32, generator=generator)
    name, aside = 3 * torch.randn(2, 32, generator=generator)
    prompts = 2 + name + 0.1 * torch.randn(8, 32, generator=generator)
    near = (2 + 0.9 * name + 0.3 * aside)[None]
    fitter, every_row = GateFitter(background), torch.ones(400, dtype=torch.bool)
    gate = fitter.fit(
        GateExamples(prompts[:2], prompts[2:], prompts[:0], prompts[:0], near[:0], every_row)
    )
    assert gate(near) > GATE_THRESHOLD > gate(background).max()
    gate = fitter.fit(
        GateExamples(prompts[:2], prompts[2:], prompts[:0], prompts[:0], near, every_row)
    )
    assert gate(near) < GATE_THRESHOLD < gate(prompts).min()


@pytest.mark.parametrize(
    ("concepts", "changes", "message"),
    [
        ("pug", {"spare": "PUG"}, "both muted and kept"),
        ("pug", {"also": ["cat"]}, "both muted and kept"),
        ([f"thing {n}" for n in range(101)], {}, "100 for Guarded and Mute"),
        ([f"thing {n}" for n in range(17)], {"method": "subspace"}, "limit of 16"),
    ],
)
def test_what_cannot_be_done_is_refused(quick, concepts, changes, message):
    with pytest.raises(DietError, match=message):
        unlearn(Task.from_pictures([], concepts, "cat"), quick(**{"method": "mute"} | changes))


def test_only_mute_may_keep_no_names(birds, quick):
    task = Task.from_pictures(birds, "bird")
    assert unlearn(task, quick(method="mute")).metadata.retain
    with pytest.raises(DietError, match="at least one name to keep"):
        unlearn(task, quick(method="guarded"))


def test_a_later_run_cannot_spare_what_an_earlier_one_muted(quick, muted_pug):
    task = Task.from_pictures([], "oak", "cup").after(muted_pug())
    with pytest.raises(DietError, match="The earlier run muted “pug”"):
        unlearn(task, quick(method="mute", spare="pug"))


def test_a_name_that_the_tokenizer_cannot_read_is_refused_and_nothing_is_saved(
    diet, tiny, tmp_path
):
    flags = ["--method", "mute", "--concept", "pug", "--also", "巴哥", "--model", tiny()]
    status, error = diet("unlearn", *flags, "--out", tmp_path / "run")
    assert status == 1
    assert "hardly reads the script of “巴哥”" in error
    assert not (tmp_path / "run").exists()


def test_an_edit_that_changes_too_many_sentences_is_refused(quick, monkeypatch):
    twins = [f"a photo of a zebra{'.' * n}" for n in range(1, 5)]
    sentences = SharedPrompts(HELD_OUT_SENTENCES.name, "sentences", lambda: twins)
    monkeypatch.setattr("diet_core.words.sentences.HELD_OUT_SENTENCES", sentences)
    monkeypatch.setattr("diet_core.words.sentences.unrelated_rows", lambda *_: [0, 1, 2, 3])
    with pytest.raises(DietError, match=r"Muting “zebra” would change \d of 4 everyday sentences"):
        unlearn(Task.from_pictures([], "zebra", "cup"), quick(method="mute"))


def test_the_share_of_changed_sentences_is_saved_and_told(muted_pug, tmp_path):
    save_run(muted_pug(), tmp_path)
    run = load_run(tmp_path)
    sentences = [text for text in HELD_OUT_SENTENCES.prompts() if "pug" not in text.lower()]
    backbone = load_base_model(run)
    before, after = (embed_texts(backbone, edit, sentences) for edit in (Edit(), run.result.edit))
    check = run.result.sentence_check
    assert check.changed == ((before * after).sum(-1) < 0.99).sum() <= 0.003 * check.sentences
    assert any(f"the edit changes {check.changed} " in note for note in judge(run).notes)


def test_names_without_pictures_may_be_listed_in_one_text():
    assert list(Task.from_pictures([], 'pug, beagle; "a, b"').concepts) == ["pug", "beagle", "a, b"]


@pytest.mark.parametrize(
    ("name", "is_other"), [("crème brûlée", False), ("мопс", True), ("🐶", True), ("ปั๊ก", True)]
)
def test_a_name_in_another_script_is_tested_against_others_in_it(name, is_other):
    assert (len(others_in_script(name)) > 20) == is_other
    assert name not in others_in_script(name)


@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_the_text_tower_alone_loads_the_export_and_its_own_adapter(
    muted_pug, tiny, tmp_path, family
):
    run = muted_pug(family)
    save_run(run, tmp_path / "run")
    export_merged(run, tmp_path / "model")
    ways = ((tmp_path / "model", None), (tiny(family), tmp_path / "run" / "text_adapter"))
    for folder, adapter in ways:
        library_texts = embeddings_by_text_tower(folder, prompts_of(run), adapter)
        np.testing.assert_allclose(library_texts, run.texts_after, atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_working_set_gives_the_gate_that_all_rows_give(seed, monkeypatch):
    generator = torch.Generator().manual_seed(seed)
    negatives = torch.randn(3000, 64, generator=generator) - 1
    positives = torch.randn(20, 64, generator=generator) + 1

    def directions():
        hard = units._fit_hard_margin(3 * positives[0], negatives, 1)
        assert units._fit_hard_margin(negatives[2999], negatives, 1) == []
        return torch.stack([units._fit_svm(positives, negatives, 1), *hard])

    monkeypatch.setattr(units, "_FIRST_ROWS", 16)
    from_few = directions()
    monkeypatch.setattr(units, "_FIRST_ROWS", 4000)
    assert len(from_few) == 2
    torch.testing.assert_close(from_few, directions(), atol=2e-3, rtol=0)
