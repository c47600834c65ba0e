"""Training and encoding speed, beside a plain float32 PEFT loop over all blocks, without dropout.

    python -m benchmarks.speed [--model ID] [--precision float32]

Our steps have the published settings, dropout included. Everything is timed in turns, so that a
machine whose speed drifts treats all alike, and each figure is the median of its turns.
"""

import argparse
import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, CLIPConfig, CLIPModel

from diet_core import Settings, Task
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.data.images import open_image
from diet_core.methods.diet import Diet, DietHyperparameters, DietLoss
from diet_core.models.encoder import Encoder
from diet_core.models.hardware import synchronize
from diet_core.progress import drain
from diet_core.training.estimate import tower_size
from diet_core.training.preparation import PreparedTask, prepare
from diet_core.training.trainer import Trainer

Action = Callable[[], object]

SHOTS = 16
TURNS = 7
PEAK_SIDE = 2048


def time_in_turns(actions: Mapping[str, Action], device: torch.device) -> dict[str, list[float]]:
    """Return each action's seconds in each turn, after a turn to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(TURNS + 1):
        for name, action in actions.items():
            synchronize(device)
            started = time.perf_counter()
            action()
            synchronize(device)
            seconds[name].append(time.perf_counter() - started)
    return {name: turns[1:] for name, turns in seconds.items()}


def our_step(prepared: PreparedTask) -> Action:
    trainer = Trainer(Diet, prepared.method_inputs())
    return lambda: list(trainer.train_epoch())


def plain_model(prepared: PreparedTask) -> Any:
    backbone = prepared.split_point.backbone
    if backbone.takes_peft_adapters:
        return AutoModel.from_pretrained(prepared.metadata.settings.model)
    # PEFT cannot adapt open_clip's packed q, k and v, so a random ViT-B CLIP stands in.
    patches = round((backbone.token_shape[0] - 1) ** 0.5)
    return CLIPModel(CLIPConfig(vision_config={"patch_size": 224 // patches}))


def plain_step(prepared: PreparedTask, pixels: torch.Tensor) -> Action:
    targets = r"vision_model\.encoder.*\.[qkv]_proj"
    config = LoraConfig(r=4, lora_alpha=1, use_rslora=True, target_modules=targets)
    model = get_peft_model(plain_model(prepared), config).to(pixels.device).train()
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 9e-4)
    loss = DietLoss(
        torch.tensor(prepared.metadata.text_embeddings[1:]).to(pixels.device), DietHyperparameters()
    )

    def step() -> None:
        optimizer.zero_grad()
        loss(model.get_image_features(pixel_values=pixels).pooler_output).loss.backward()
        optimizer.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="auto")
    settings = Settings(**vars(parser.parse_args()), shots=SHOTS, brake=False, per_class=1)
    shallow = drain(prepare(Task.built_in(), settings))
    deep = drain(prepare(Task.built_in(), settings.changed(depth="all")))
    backbone = deep.split_point.backbone
    encoder = Encoder(backbone, deep.split_point.dtype)
    size = tower_size(backbone)
    images = map(open_image, Task.built_in().files[:SHOTS])
    pixels = torch.stack([backbone.preprocess(image) for image in images]).to(backbone.device)
    matrix = torch.randn(PEAK_SIDE, PEAK_SIDE, device=backbone.device).to(encoder.dtype)

    actions = {
        "plain": plain_step(deep, pixels),
        "all": our_step(deep),
        "readout": our_step(shallow),
        "encoding": torch.no_grad()(partial(encoder.encode_pixels, pixels, size.blocks)),
    }
    actions |= {f"product {number}": lambda: matrix @ matrix.T for number in range(4)}
    turns = time_in_turns(actions, backbone.device)
    seconds = {name: median(each) for name, each in turns.items()}
    peak = 2 * PEAK_SIDE**3 / min(min(each) for name, each in turns.items() if "product" in name)

    tokens, width = backbone.token_shape
    forward = SHOTS * size.blocks * size.block_operations
    # With frozen weights, backward repeats each product once, and the attention's twice.
    step = 2 * forward + SHOTS * size.blocks * 4 * tokens**2 * width
    print(
        f"{settings.model}, {backbone.device}, {torch.get_num_threads()} threads, {encoder.dtype}"
    )
    print(f"Peak, the fastest matrix product: {peak / 1e9:.0f} GFLOP/s")
    print(f"Plain float32 PEFT step: {seconds['plain']:.2f} s")
    for depth in ("readout", "all"):
        ratio = seconds["plain"] / seconds[depth]
        print(f"Step at depth {depth}: {seconds[depth]:.3f} s, {ratio:.2f} times as fast")
    print(f"Step at depth all: {step / seconds['all'] / peak:.0%} of the peak")
    print(
        f"Encoding: {seconds['encoding'] / SHOTS:.3f} s a picture, "
        f"{forward / seconds['encoding'] / peak:.0%} of the peak"
    )


if __name__ == "__main__":
    main()
