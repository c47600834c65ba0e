"""Check an accelerator against the CPU, on random weights of the real size. It needs no network.

python -m tests.check_accelerator
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import open_clip
import transformers as hf
from safetensors.torch import save_file

from diet_core import Settings, Task, audit_run, draw, embed, export_merged, unlearn
from diet_core.methods import METHODS
from diet_core.models import loading
from diet_core.models.hardware import best_device
from tests.stock import shot_paths
from tests.tiny_models import TEXT, save_with_letters

TOKENS = {name: value for name, value in TEXT.items() if name.endswith("token_id")}
COMPARED = ("diet", "guarded", "mute", "leace")
LEAST_COSINE = 0.99


def save_siglip(folder):
    model = hf.SiglipModel(hf.SiglipConfig(text_config=TOKENS))
    model.logit_scale.data.fill_(4.76)
    save_with_letters(model, hf.SiglipImageProcessor(), folder)


def save_open_clip(folder):
    name = "ViT-B-16-quickgelu"
    save_file(open_clip.create_model(name).state_dict(), folder / "open_clip_model.safetensors")
    config = {"model_cfg": open_clip.get_model_config(name)}
    (folder / "open_clip_config.json").write_text(json.dumps(config))


def least_cosine(ours, theirs):
    return float((ours * theirs).sum(-1).min())


def check(folder):
    """Yield a label and a cosine that should be near 1, for each thing that was run."""
    task = Task.built_in("bird", "flag, fruit, house")
    settings = Settings(model=str(folder), epochs=3, brake=False, precision="float32")
    runs = {method: unlearn(task, settings.changed(method=method)) for method in METHODS}
    for method, run in runs.items():
        saved = embed(run, shot_paths(run))
        yield f"{method}, as saved", least_cosine(saved, run.result.image_embeddings[:16])
    for precision in ("float32", "bfloat16"):
        started = time.perf_counter()
        deep = unlearn(task, settings.changed(depth="all", epochs=30, precision=precision))
        label = f"30 epochs of all blocks in {precision} ({time.perf_counter() - started:.1f} s)"
        yield label, least_cosine(embed(deep, shot_paths(deep)), deep.result.image_embeddings[:16])
    both = unlearn(task.after(runs["guarded"]), settings.changed(method="mute"))
    for run in (both, deep, runs["leace"]):
        assert np.isfinite([check.after or 0 for check in audit_run(run).checks]).all()
    export_merged(both, folder / "exported")
    drawn = [draw(run=run, steps=2).embedding for run in (both, runs["leace"])]

    os.environ["DIET_DEVICE"] = "cpu"
    loading._loaded.clear()
    for method in COMPARED:
        on_cpu = unlearn(task, settings.changed(method=method))
        pairs = zip(on_cpu.before_and_after[1], runs[method].before_and_after[1], strict=True)
        yield f"{method}, against the CPU", min(least_cosine(*pair) for pair in pairs)
    on_cpu = [draw(run=run, steps=2).embedding for run in (both, runs["leace"])]
    yield "drawing's text, against the CPU", least_cosine(np.stack(on_cpu), np.stack(drawn))
    del os.environ["DIET_DEVICE"]


def main():
    print(f"Device: {best_device()}")
    cosines = []
    for save in (save_siglip, save_open_clip):
        with tempfile.TemporaryDirectory() as folder:
            save(Path(folder))
            for label, cosine in check(Path(folder)):
                print(f"{save.__name__.removeprefix('save_')}, {label}: {cosine:.5f}", flush=True)
                cosines.append(cosine)
    return int(min(cosines) < LEAST_COSINE)


if __name__ == "__main__":
    sys.exit(main())
