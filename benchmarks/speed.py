"""Training and encoding speed, beside a plain float32 PEFT loop over all blocks."""

import time
from collections.abc import Callable
from statistics import median

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel

from diet_core import Settings, Task
from diet_core.data.images import open_image
from diet_core.methods.diet import Diet, DietHyperparameters, DietLoss
from diet_core.models.encoder import Encoder
from diet_core.models.hardware import synchronize
from diet_core.progress import drain
from diet_core.training.estimate import tower_size
from diet_core.training.preparation import PreparedTask, prepare
from diet_core.training.trainer import Trainer


def seconds_of(action: Callable[[], object], repeats: int, device: torch.device) -> list[float]:
    action()
    seconds = []
    for _ in range(repeats):
        synchronize(device)
        started = time.perf_counter()
        action()
        synchronize(device)
        seconds.append(time.perf_counter() - started)
    return seconds


def prepared_at(depth: str) -> PreparedTask:
    return drain(prepare(Task.built_in(), Settings(depth=depth, brake=False, epochs=200)))


def plain_step(prepared: PreparedTask, pixels: torch.Tensor) -> Callable[[], None]:
    settings = prepared.metadata.settings
    targets = r"vision_model\.encoder.*\.[qkv]_proj"
    config = LoraConfig(
        r=4, lora_alpha=1, use_rslora=True, lora_dropout=0.1, target_modules=targets
    )
    model = get_peft_model(AutoModel.from_pretrained(settings.model), config)
    model.to(pixels.device).train()
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 9e-4)
    loss = DietLoss(
        torch.tensor(prepared.metadata.text_embeddings[1:]).to(pixels.device), DietHyperparameters()
    )

    def step() -> None:
        optimizer.zero_grad()
        loss(model.get_image_features(pixel_values=pixels).pooler_output).loss.backward()
        optimizer.step()

    return step


def peak_speed(device: torch.device, dtype: torch.dtype) -> float:
    """Return the operations a second of the fastest of several matrix products."""

    def speed(side: int) -> float:
        matrix = torch.randn(side, side, device=device).to(dtype)
        return 2 * side**3 / min(seconds_of(lambda: matrix @ matrix.T, 8, device))

    return max(map(speed, (1024, 2048, 3072)))


def main() -> None:
    quick = prepared_at("readout")
    deep = prepared_at("all")
    backbone = quick.split_point.backbone
    encoder = Encoder(backbone, quick.split_point.dtype)
    device = backbone.device
    size = tower_size(backbone)
    images = map(open_image, Task.built_in().files[:16])
    pixels = torch.stack([backbone.preprocess(image) for image in images]).to(device)

    plain = median(seconds_of(plain_step(quick, pixels), 3, device))
    print(f"{device.type}, {torch.get_num_threads()} threads, {encoder.dtype}")
    print(f"Plain float32 PEFT step: {plain:.2f} s")
    for prepared, repeats in ((quick, 50), (deep, 3)):
        trainer = Trainer(Diet, prepared.method_inputs())
        ours = median(seconds_of(lambda t=trainer: drain(t.train_epoch()), repeats, device))
        print(
            f"Step at depth {prepared.metadata.settings.depth}: {ours:.4f} s, {plain / ours:.1f}×"
        )

    with torch.no_grad():
        batches = seconds_of(lambda: encoder.encode_pixels(pixels[:8], size.blocks), 7, device)
    image = median(batches) / 8
    peak = peak_speed(device, encoder.dtype)
    speed = size.blocks * size.block_operations / image
    print(
        f"Encoding: {image:.3f} s a picture, {speed / 1e9:.0f} GFLOP/s, "
        f"{speed / peak:.0%} of the peak of {peak / 1e9:.0f}"
    )


if __name__ == "__main__":
    main()
