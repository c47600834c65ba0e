"""Training and encoding speed, beside a plain float32 PEFT loop over all blocks."""

import time
from collections.abc import Callable
from statistics import median

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel

from diet_core import Settings, Task
from diet_core.backbones.encoder import Encoder
from diet_core.backbones.hardware import wait_for
from diet_core.data.pictures import open_image
from diet_core.methods.diet import Diet, DietLoss
from diet_core.runs.estimate import size_of
from diet_core.runs.loop import Trainer
from diet_core.runs.preparation import Prepared, prepare
from diet_core.runs.record import result_of


def seconds_of(action: Callable[[], object], repeats: int, device: torch.device) -> list[float]:
    action()
    seconds = []
    for _ in range(repeats):
        wait_for(device)
        started = time.perf_counter()
        action()
        wait_for(device)
        seconds.append(time.perf_counter() - started)
    return seconds


def prepared_at(depth: str) -> Prepared:
    return result_of(prepare(Task.built_in(), Settings(depth=depth, brake=False, epochs=200)))


def plain_step(prepared: Prepared, pixels: torch.Tensor) -> Callable[[], None]:
    settings = prepared.scene.settings
    targets = r"vision_model\.encoder.*\.[qkv]_proj"
    config = LoraConfig(
        r=4, lora_alpha=1, use_rslora=True, lora_dropout=0.1, target_modules=targets
    )
    model = get_peft_model(AutoModel.from_pretrained(settings.model), config)
    model.to(pixels.device).train()
    optimiser = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 9e-4)
    loss = DietLoss(torch.tensor(prepared.scene.name_embeddings[1:]).to(pixels.device), settings)

    def step() -> None:
        optimiser.zero_grad()
        loss(model.get_image_features(pixel_values=pixels).pooler_output).loss.backward()
        optimiser.step()

    return step


def peak_speed(device: torch.device, dtype: torch.dtype) -> float:
    """The best of several shapes, in operations a second."""

    def speed(side: int) -> float:
        matrix = torch.randn(side, side, device=device).to(dtype)
        return 2 * side**3 / min(seconds_of(lambda: matrix @ matrix.T, 8, device))

    return max(map(speed, (1024, 2048, 3072)))


def main() -> None:
    quick, deep = prepared_at("readout"), prepared_at("all")
    backbone = quick.cut.backbone
    encoder = Encoder(backbone, quick.cut.dtype)
    device, size = backbone.device, size_of(backbone)
    images = map(open_image, Task.built_in().files[:16])
    pixels = torch.stack([backbone.preprocess(image) for image in images]).to(device)

    plain = median(seconds_of(plain_step(quick, pixels), 3, device))
    print(f"{device.type}, {torch.get_num_threads()} threads, {encoder.dtype}")
    print(f"Plain float32 PEFT step: {plain:.2f} s")
    for prepared, repeats in ((quick, 50), (deep, 3)):
        trainer = Trainer(Diet, prepared.brief())
        ours = median(seconds_of(lambda t=trainer: result_of(t.train_epoch()), repeats, device))
        print(f"Step at depth {prepared.scene.settings.depth}: {ours:.4f} s, {plain / ours:.1f}×")

    with torch.no_grad():
        batches = seconds_of(lambda: encoder.encode_pixels(pixels[:8], size.blocks), 7, device)
    picture, peak = median(batches) / 8, peak_speed(device, encoder.dtype)
    speed = size.blocks * size.block_operations / picture
    print(
        f"Encoding: {picture:.3f} s a picture, {speed / 1e9:.0f} GFLOP/s, "
        f"{speed / peak:.0%} of the peak of {peak / 1e9:.0f}"
    )


if __name__ == "__main__":
    main()
