import os
import shutil
import string

import numpy as np
import pytest
from transformers import AutoProcessor, GemmaTokenizer

from diet_core import Task, embed, export_merged, load_run, save_run, unlearn
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.models.encoder import tokenize
from tests.stock import embeddings_by_open_clip, embeddings_by_transformers, shot_paths


@pytest.mark.parametrize("depth", ["readout", 1, 2, "all"])
@pytest.mark.parametrize("family", ["siglip", "clip", "open_clip"])
def test_saved_edits_give_our_embeddings_without_our_code(
    small_task, quick, tmp_path, family, depth
):
    run = unlearn(small_task, quick(family, depth=depth, learning_rate=0.02))
    ours = run.result.image_embeddings[:4]
    paths = shot_paths(run)
    assert np.abs(ours - run.metadata.image_embeddings[:4]).max() > 0.01
    save_run(run, tmp_path / "run")
    export_merged(load_run(tmp_path / "run"), tmp_path / "merged")

    theirs = [embed(load_run(tmp_path / "run"), paths)]
    if family == "open_clip":
        theirs.append(embeddings_by_open_clip(tmp_path / "merged", paths))
    else:
        adapter = tmp_path / "run" / "adapter"
        theirs += [
            embeddings_by_transformers(tmp_path / "merged", paths),
            embeddings_by_transformers(run.settings.model, paths, adapter),
            embeddings_by_transformers(run.settings.model, paths, adapter, merge=True),
        ]
    for embeddings in theirs:
        np.testing.assert_allclose(embeddings, ours, atol=1e-5)


@pytest.mark.parametrize(
    "methods",
    [["guarded"], ["guarded", "guarded"], ["diet", "guarded"], ["guarded", "diet", "diet"]],
)
@pytest.mark.parametrize("family", ["siglip", "clip"])
def test_guarded_and_chained_runs_are_one_stock_adapter(quick, tmp_path, family, methods):
    run = None
    for concept, method in zip(["bird", "flag", "drink"], methods, strict=False):
        task = Task.built_in(concept, ["fruit", "house"])
        run = unlearn(task.after(run) if run else task, quick(family, method=method))
    save_run(run, tmp_path)
    assert np.abs(run.result.image_embeddings[:4] - run.metadata.image_embeddings[:4]).max() > 0.01
    assert not any("text" in name for name in run.result.edit.factors)
    for merge in (False, True):
        theirs = embeddings_by_transformers(
            run.settings.model, shot_paths(run), tmp_path / "adapter", merge
        )
        np.testing.assert_allclose(theirs, run.result.image_embeddings[:4], atol=1e-4)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
@pytest.mark.parametrize("family", ["siglip", "open_clip"])
def test_exported_weights_are_as_readable_as_any_new_file(small_task, quick, tmp_path, family):
    export_merged(unlearn(small_task, quick(family)), tmp_path / "model")
    (tmp_path / "usual").touch()
    modes = {path.stat().st_mode for path in (tmp_path / "model").iterdir()}
    assert modes == {(tmp_path / "usual").stat().st_mode}


def test_a_siglip_2_export_lowers_case_and_pads_as_we_do(quick, tiny, tmp_path):
    shutil.copytree(tiny(), tmp_path / "base")
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", ".", *string.ascii_letters]
    gemma = GemmaTokenizer({token: k for k, token in enumerate(tokens)}, [], padding_side="right")
    gemma.save_pretrained(tmp_path / "base")
    assert gemma("Pug") != gemma("pug")
    run = unlearn(Task.built_in("bird", ["flag"]), quick(model=str(tmp_path / "base")))
    export_merged(run, tmp_path / "model")
    theirs = AutoProcessor.from_pretrained(tmp_path / "model")(text=["A Pug."])["input_ids"]
    assert theirs == tokenize(load_base_model(run), ["a pug."]).tolist()


@pytest.mark.slow
def test_sentence_transformers_pads_a_siglip_export_as_we_do(tiny_run, tmp_path):
    from sentence_transformers import SentenceTransformer

    export_merged(tiny_run, tmp_path / "model")
    texts = ["a red car", "pug"]
    model = SentenceTransformer(str(tmp_path / "model"), device="cpu")
    ours = embed_texts(load_base_model(tiny_run), tiny_run.result.edit, texts)
    np.testing.assert_allclose(model.encode(texts, normalize_embeddings=True), ours, atol=1e-5)
