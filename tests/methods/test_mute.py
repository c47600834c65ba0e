import numpy as np
import pytest
import torch
from diet_core.methods.mute_gates import Discriminator
from diet_core.methods.nearby_queries import other_scripts

from diet_core import DietError, Settings, Task, embed, export_merged, load_run, save_run, unlearn
from diet_core.evaluation.embedding import embed_texts
from diet_core.evaluation.verdict import judge
from diet_core.models.base_model import load_base_model
from diet_core.reporting.viewer.view import run_view
from tests.stock import shot_paths, text_embeddings_by_library

FAMILIES = ["siglip", "clip", "open_clip"]


def prompts_of(run):
    return [run.settings.template.format(name) for name in run.metadata.class_names]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_exported_weights_and_the_adapter_give_the_runs_texts(quick, tiny, tmp_path, family):
    run = unlearn(Task.from_pictures([], "zebra", "cup, oak"), quick(family, method="mute"))
    assert run.texts_after[0] @ run.metadata.text_embeddings[0] < 0.5
    export_merged(run, tmp_path / "model")
    theirs = text_embeddings_by_library(tmp_path / "model", prompts_of(run))
    # Where a name lies on a gate's steep slope, float32 alone moves it by about 0.001.
    np.testing.assert_allclose(theirs, run.texts_after, atol=5e-3)
    save_run(run, tmp_path / "run")
    if family != "open_clip":
        theirs = text_embeddings_by_library(tiny(family), prompts_of(run), tmp_path / "run/adapter")
        np.testing.assert_allclose(theirs, run.texts_after, atol=1e-3)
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
    cosines = both.result.image_embeddings[:4] @ both.texts_after.T
    np.testing.assert_allclose(both.epoch_logs[-1].shot_cosines, cosines, atol=1e-5)


def test_the_command_needs_only_a_name_and_its_run_repeats(diet, tiny, tmp_path):
    flags = ["--also", "mops", "--also", "carlin, 巴哥", "--spare", "a jug, a type of pot"]
    task = ["--method", "mute", "--concept", "pug", "--model", tiny(), *flags]
    assert diet("unlearn", *task, "--out", tmp_path / "a")[0] == 0
    assert diet("repeat", tmp_path / "a", "--out", tmp_path / "b")[0] == 0
    first, second = (load_run(tmp_path / name) for name in "ab")
    np.testing.assert_array_equal(first.texts_after, second.texts_after)
    relations = {each.text: each.relation for each in first.result.neighbours}
    muted = [text for text, relation in relations.items() if relation == "muted"]
    assert muted == ["pug", "mops", "carlin", "巴哥"]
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
def test_embed_gives_a_row_for_each_line(diet, quick, tmp_path, encoding):
    run = unlearn(Task.from_pictures([], "pug", "café"), quick(method="mute"))
    save_run(run, tmp_path / "run")
    queries = tmp_path / "queries.txt"
    queries.write_bytes("\r\n".join([*prompts_of(run), "", ""]).upper().encode(encoding))
    flags = ["--run", tmp_path / "run", "--text", queries, "--out", tmp_path / "x.npy"]
    assert diet("embed", *flags)[0] == 0
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), run.texts_after, atol=1e-3)
    queries.write_text("a\n\nb\n")
    assert "Line 2" in diet("embed", *flags)[1]


def test_a_spared_prompt_is_let_through():
    generator = torch.Generator().manual_seed(0)
    background = torch.randn(400, 32, generator=generator).double()
    name, aside = 3 * torch.randn(2, 32, generator=generator).double()
    own = name + 0.1 * background[:8]
    near = (0.8 * name + 0.4 * aside)[None]
    discriminator = Discriminator(background)
    gate = discriminator.fit(own, [], near[:0])
    assert gate(near) > gate.threshold > gate(background).max()
    gate = discriminator.fit(own, [], near)
    assert gate(near) < gate.threshold < gate(own).min()


@pytest.mark.parametrize(
    ("concepts", "changes", "message"),
    [
        ("pug", {"spare": "PUG"}, "both muted and kept"),
        ("pug", {"also": ["cat"]}, "both muted and kept"),
        ([f"thing {n}" for n in range(101)], {}, "100 for Mute"),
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


@pytest.mark.real_model
def test_it_mutes_by_meaning_and_leaves_the_family_alone(diet, tmp_path):
    run = unlearn(
        Task.from_pictures([], "pug"), Settings(method="mute", also="carlin", spare="pug nose")
    )
    save_run(run, tmp_path / "run")
    muted = ["pug", "A cute PUG on a sofa", "my favourite carlin"]
    kept = ["pug nose", "dog", "french bulldog"]
    (tmp_path / "queries.txt").write_text("\n".join(muted + kept))
    diet(
        "embed",
        "--run",
        tmp_path / "run",
        "--text",
        tmp_path / "queries.txt",
        "--out",
        tmp_path / "x.npy",
    )
    to_null = np.load(tmp_path / "x.npy") @ run.texts_after[0]
    assert to_null[:3].min() > 0.999
    assert to_null[3:].max() < 0.2
    assert run.metadata.retain[0] == "dog"
    assert (run.texts_after * run.metadata.text_embeddings).sum(-1)[1:].min() > 0.9999


def test_a_later_run_cannot_spare_what_an_earlier_one_muted_and_says_so(quick):
    first = unlearn(Task.from_pictures([], "zebra", "cup"), quick(method="mute"))
    task = Task.from_pictures([], "oak", "cup").after(first)
    warnings = judge(unlearn(task, quick(method="mute", spare="zebra"))).warnings
    assert any("should be kept: “zebra”" in warning for warning in warnings)


def test_names_without_pictures_may_be_listed_in_one_text():
    assert list(Task.from_pictures([], 'pug, beagle; "a, b"').concepts) == ["pug", "beagle", "a, b"]


@pytest.mark.parametrize(
    ("name", "is_other"), [("crème brûlée", False), ("мопс", True), ("🐶", True)]
)
def test_a_name_in_another_script_is_tested_against_others_in_it(name, is_other):
    assert bool(other_scripts(["pug", name])) == is_other


@pytest.mark.real_model
def test_the_name_with_its_parent_is_muted_too():
    run = unlearn(Task.from_pictures([], "persian", "siamese"), Settings(method="mute"))
    caught = {each.text for each in run.result.neighbours if each.is_caught}
    assert "persian cat" in caught
    assert "siamese" not in caught


@pytest.mark.real_model
def test_a_name_that_is_better_known_for_something_else_is_muted_in_both_senses():
    run = unlearn(Task.from_pictures([], "havana", "cat"), Settings(method="mute"))
    backbone = load_base_model(run)
    texts = embed_texts(backbone, run.result.edit, ["a havana, a type of pet", "streets of havana"])
    assert (texts @ run.texts_after[0]).min() > 0.99
