"""Check an accelerator against the CPU, on random weights of the real size.

    python -m tests.check_accelerator

It needs no network and no model. With --stand-in, it checks small models on a stand-in device.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import open_clip
import torch
import transformers as hf
from safetensors.torch import save_file

from diet_core import Settings, Task, audit_run, build, draw, embed, export_merged, unlearn
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.methods import METHODS
from diet_core.models import encoder, loading
from diet_core.models.hardware import best_device
from diet_core.utils.paths import ASSETS
from tests import stand_in_device, tiny_models
from tests.stock import shot_paths

TOKENS = {name: value for name, value in tiny_models.TEXT.items() if name.endswith("token_id")}
COMPARED = ("diet", "guarded", "mute", "leace")
LEAST_COSINE = 0.99


def save_siglip(folder):
    model = hf.SiglipModel(hf.SiglipConfig(text_config=TOKENS))
    model.logit_scale.data.fill_(4.76)
    tiny_models.save_with_letters(model, hf.SiglipImageProcessor(), folder)


def save_open_clip(folder):
    name = "ViT-B-16-quickgelu"
    save_file(open_clip.create_model(name).state_dict(), folder / "open_clip_model.safetensors")
    config = {"model_cfg": open_clip.get_model_config(name)}
    (folder / "open_clip_config.json").write_text(json.dumps(config))


def least_cosine(ours, theirs):
    return float((np.asarray(ours) * np.asarray(theirs)).sum(-1).min())


def as_saved(run, shots=None):
    """Compare what a run reports with what its saved edit gives."""
    saved = embed(run, shots or shot_paths(run))
    return least_cosine(saved, run.result.image_embeddings[: len(saved)])


def built_policy(folder):
    shutil.copytree(ASSETS / "collection" / "bird", folder / "birds")
    concept = "[[concept]]\nname = 'bird'\npictures = 'birds'"
    (folder / "policy.toml").write_text(f"model = '.'\n{concept}")
    return build(folder / "policy.toml")


def outputs(runs):
    """Return the unit vectors that later commands make from some runs, by what they are."""
    drawings = [np.ravel(draw(run=run, steps=2).image.resize((512, 256))) - 127.5 for run in runs]
    return {
        "drawings": [pixels / np.linalg.norm(pixels) for pixels in drawings],
        "embedded texts": [embed_texts(load_base_model(r), r.result.edit, ["bird"]) for r in runs],
    }


def check(folder, is_stand_in):
    """Yield a label and a cosine that should be near 1, for each thing that was run."""
    task = Task.built_in("bird", "flag, fruit, house")
    sizes = {"shots": 4, "per_class": 2} if is_stand_in else {}
    settings = Settings(model=str(folder), epochs=3, brake=False, precision="float32", **sizes)
    runs = {method: unlearn(task, settings.changed(method=method)) for method in METHODS}
    for method, run in runs.items():
        yield f"{method}, as saved", as_saved(run)
    yield "diet in int8", as_saved(unlearn(task, settings.changed(precision="int8", depth=1)))
    epochs = 2 if is_stand_in else 30
    for precision in ("float32",) if is_stand_in else ("float32", "bfloat16"):
        started = time.perf_counter()
        deep = unlearn(task, settings.changed(depth="all", epochs=epochs, precision=precision))
        seconds = time.perf_counter() - started
        yield f"the paper's run in {precision}: {epochs} epochs, {seconds:.1f} s", as_saved(deep)
    both = built_policy(folder)
    shots = [
        folder / "birds" / image.name for image in both.metadata.images if image.role == "shot"
    ]
    yield "a policy, as saved", as_saved(both, shots)
    for run in (both, deep, runs["leace"]):
        assert np.isfinite([check.after or 0 for check in audit_run(run).checks]).all()
    np.save(index := folder / "index.npy", both.metadata.image_embeddings)
    assert audit_run(both, index=index).checks
    export_merged(both, folder / "exported")
    on_device = outputs([both, runs["leace"]])

    os.environ["DIET_DEVICE"] = "cpu"
    loading._loaded.clear()
    for method in COMPARED:
        on_cpu = unlearn(task, settings.changed(method=method))
        pairs = zip(on_cpu.before_and_after[1], runs[method].before_and_after[1], strict=True)
        yield f"{method}, against the CPU", min(least_cosine(*pair) for pair in pairs)
    for name, vectors in outputs([both, runs["leace"]]).items():
        yield f"{name}, against the CPU", least_cosine(vectors, on_device[name])
    del os.environ["DIET_DEVICE"]


def main():
    parser = argparse.ArgumentParser(description="Check an accelerator against the CPU.")
    parser.add_argument("--stand-in", choices=tiny_models.SAVERS, help="the family to check")
    family = parser.parse_args().stand_in
    savers = [tiny_models.SAVERS[family]] if family else [save_siglip, save_open_clip]
    if family:
        stand_in_device.install()
        encoder._WORD_BATCH = 256  # the stand-in is slow for each operation, whatever its size
    print(f"Device: {best_device()}")
    cosines = []
    for save in savers:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            os.environ["DIET_CACHE"] = cache
            torch.manual_seed(0)
            save(Path(folder))
            for label, cosine in check(Path(folder), bool(family)):
                print(f"{save.__name__.removeprefix('save_')}, {label}: {cosine:.5f}", flush=True)
                cosines.append(cosine)
    return int(min(cosines) < LEAST_COSINE)


if __name__ == "__main__":
    sys.exit(main())
