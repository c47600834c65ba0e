"""Training speed, beside a plain float32 PEFT loop over all blocks, without dropout.

Our steps have the published settings, dropout included. Everything is timed in turns, so that a
machine whose speed drifts treats all alike, and each figure is the median of its turns.
"""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel

from benchmarks.registry import Table, Workplace, benchmark
from diet_core import Settings, Task
from diet_core.data.images import open_image
from diet_core.methods.base import MethodInputs
from diet_core.methods.diet import DietHyperparameters, DietLoss
from diet_core.models.hardware import synchronize
from diet_core.records.model_names import DEFAULT_MODEL, PAPER_MODEL
from diet_core.training.preparation import prepare
from diet_core.training.trainer import Trainer
from diet_core.utils.progress import drain

Action = Callable[[], object]

SHOTS = 8
TURNS = 3


def time_in_turns(
    actions: Mapping[str, Action], device: torch.device, turns: int = TURNS
) -> dict[str, list[float]]:
    """Return each action's seconds in each turn, after a turn to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(turns + 1):
        for name, action in actions.items():
            synchronize(device)
            started = time.perf_counter()
            action()
            synchronize(device)
            seconds[name].append(time.perf_counter() - started)
    return {name: times[1:] for name, times in seconds.items()}


def our_step(inputs: MethodInputs) -> Action:
    trainer = Trainer(inputs)
    return lambda: list(trainer.train_epoch())


def plain_step(inputs: MethodInputs, pixels: torch.Tensor) -> Action:
    targets = r"vision_model\.encoder.*\.[qkv]_proj"
    config = LoraConfig(r=4, lora_alpha=1, use_rslora=True, target_modules=targets)
    model = get_peft_model(AutoModel.from_pretrained(DEFAULT_MODEL), config).to(pixels.device)
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trainable, 9e-4)
    loss = DietLoss(inputs.retain_text_embeddings, DietHyperparameters())

    def step() -> None:
        optimizer.zero_grad()
        loss(model.get_image_features(pixel_values=pixels).pooler_output).loss.backward()
        optimizer.step()

    return step


@benchmark
def steps(_: Workplace) -> Table:
    siglip, clip = _seconds(DEFAULT_MODEL), _seconds(PAPER_MODEL)
    rows = ([name, siglip[name], clip.get(name, "–")] for name in siglip)
    return [[f"Seconds for {SHOTS} pictures", "SigLIP", "CLIP B/16"], *rows]


def _seconds(model: str) -> dict[str, str]:
    settings = Settings(model=model, shots=SHOTS, brake=False, epochs=200, precision="float32")
    shallow = drain(prepare(Task.built_in(), settings))
    deep = drain(prepare(Task.built_in(), settings.changed(depth="all"))).inputs
    backbone = deep.split_point.backbone
    images = map(open_image, Task.built_in().files[:SHOTS])
    pixels = torch.stack([backbone.preprocess(image) for image in images]).to(backbone.device)
    actions: dict[str, Action] = {
        "A step at the readout": our_step(shallow.inputs),
        "A step at depth `all`": our_step(deep),
    }
    if backbone.takes_peft_adapters:
        actions["A plain PEFT step, without dropout"] = plain_step(deep, pixels)
    turns = time_in_turns(actions, backbone.device)
    return {name: f"{median(seconds):.2f}" for name, seconds in turns.items()}
