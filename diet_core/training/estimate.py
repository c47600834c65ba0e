"""Estimate a run's time from its count of operations and the device's measured speed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import nn

from diet_core.data.reader import LoadedImage, peek_image
from diet_core.data.task import Task
from diet_core.methods.base import BATCH_SIZE
from diet_core.models.backbone import Backbone
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder
from diet_core.models.fast_layers import use_fastest_products
from diet_core.models.hardware import best_device, choose_precision, float_type, synchronize
from diet_core.models.loading import loaded_backbone
from diet_core.models.tower import BorrowedLinear
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.settings import Depth, Precision, Settings
from diet_core.training.preparation import choose_images

# These were measured with benchmarks/speed on a CPU.
_SHARE_OF_PEAK = 0.65  # a tower's speed, relative to that of one large matrix product
_EMULATION_SLOWDOWN = 4  # of bfloat16 against float32, on a device without instructions for it
_INT8_SPEED_UP = 2.5  # of a block against float32, on a CPU with instructions for it
_TRAINING_PASSES = 3.5  # the cost of a training step, in forward passes
_READOUT_BLOCKS = 0.015  # the cost of the readout, in passes of an image through a block
_TEXT_BLOCKS = 4  # the cost of encoding a prompt, in the same unit
_PROMPTS_FOR_A_CONCEPT = 30  # for a method that reads the shared prompts
_IMAGE_SECONDS = 0.004  # to read and resize one image
STEP_SECONDS = 0.015  # the fixed cost of an optimizer step
_VIT_B_16 = 12, 2.9e9  # as `_tower_size` returns it


@dataclass(frozen=True)
class TimeEstimate:
    encode_seconds: float
    train_seconds: float  # if every epoch runs: the brake may end it sooner
    model_is_loaded: bool

    @property
    def seconds(self) -> float:
        return self.encode_seconds + self.train_seconds


@dataclass(frozen=True)
class DeviceSpeed:
    """The device's speed, measured once so that an estimate never has to use the device."""

    device: torch.device
    operations: Mapping[Precision, float]  # per second, for each precision that is fast there

    @classmethod
    def measure(cls) -> "DeviceSpeed":
        device = best_device()
        floats: set[Precision] = {"float32", choose_precision("auto", device, DEFAULT_MODEL, "all")}
        operations = {name: _matmul_speed(device, float_type(name)) for name in floats}
        if choose_precision("auto", device, DEFAULT_MODEL) == "int8":
            operations["int8"] = _INT8_SPEED_UP * operations["float32"]
        return cls(device, operations)

    def precision_for(self, asked: Precision, model: str, depth: Depth) -> Precision:
        return choose_precision(asked, self.device, model, depth)

    def seconds_for(self, operations: float, precision: Precision, is_frozen: bool) -> float:
        """Return the time in blocks of this precision, which is not "auto"."""
        if precision == "int8" and not (is_frozen and precision in self.operations):
            precision = "float32"
        emulated = self.operations["float32"] / _EMULATION_SLOWDOWN
        return operations / (_SHARE_OF_PEAK * self.operations.get(precision, emulated))


LAPTOP_SPEED = DeviceSpeed(torch.device("cpu"), {"float32": 1e11, "bfloat16": 1e11})


def estimate(
    task: Task,
    settings: Settings,
    speed: DeviceSpeed = LAPTOP_SPEED,
    cache: FeatureCache | None = None,
) -> TimeEstimate:
    """Estimate a run's time. A model that is not loaded counts as a ViT-B/16, with no cache."""
    if task.chosen_shots:  # finding them would mean reading files, so only count them
        settings = settings.changed(shots=len(task.chosen_shots))
        task = replace(task, chosen_shots=None)
    split, labelled_training = choose_images(task, settings, peek_image)
    evaluated = split.evaluated
    training = [image for _, image in labelled_training]
    backbone = loaded_backbone(settings.model)
    precision = speed.precision_for(settings.precision, settings.model, settings.depth)
    encoder = Encoder(backbone, precision, cache) if backbone else None
    all_blocks, block_operations = _tower_size(backbone) if backbone else _VIT_B_16
    adapted = _adapted_blocks(settings.depth, all_blocks)

    prompts = len(task.class_names)
    if encoder:
        template = settings.template or task.template
        prompts = encoder.count_uncached_prompts(task.class_names, template)
    if shared := settings.method_spec.method_class.shared_prompts:
        prompts += _PROMPTS_FOR_A_CONCEPT * len(task.new_concepts)
        prompts += sum(group.count_uncached(encoder) for group in shared) if encoder else 0
    frozen = all_blocks - adapted

    def passes_for(images: list[LoadedImage], layer: int, blocks: int) -> int:
        if encoder and blocks:
            return blocks * encoder.count_uncached_images(images, layer, frozen)
        return blocks * len(images)

    # All images are encoded up to the split point, and the evaluated ones on to the readout.
    frozen_passes = _TEXT_BLOCKS * prompts + passes_for(evaluated + training, frozen, frozen)
    adapted_passes = passes_for(evaluated, all_blocks, adapted)

    shots = len(split.shots)
    epochs = settings.epochs if settings.method_spec.trains else 1
    passes = _TRAINING_PASSES * (shots + min(len(training), BATCH_SIZE)) * epochs
    monitored = min(len(evaluated), 2 * shots) if adapted else len(evaluated)
    passes += monitored * (epochs - 1) + len(evaluated)

    frozen_seconds = speed.seconds_for(block_operations, precision, is_frozen=True)
    block_seconds = speed.seconds_for(block_operations, precision, is_frozen=False)
    encode_seconds = frozen_passes * frozen_seconds + adapted_passes * block_seconds
    return TimeEstimate(
        encode_seconds + len(evaluated) * _IMAGE_SECONDS,
        passes * (adapted + _READOUT_BLOCKS) * block_seconds + epochs * STEP_SECONDS,
        backbone is not None,
    )


def _matmul_speed(device: torch.device, dtype: torch.dtype) -> float:
    """Return the floating-point operations per second in the fastest of a few large products."""
    side = 1024 if device.type == "cpu" else 4096
    matrix = torch.ones(side, side, device=device, dtype=dtype)
    layers = nn.Sequential(BorrowedLinear(matrix, None))
    use_fastest_products(layers)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        layers(matrix)
        synchronize(device)
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def _tower_size(backbone: Backbone) -> tuple[int, float]:
    """Return the number of blocks, and the floating-point operations per block and image."""
    tokens, width = backbone.token_shape
    weights = sum(parameter.numel() for parameter in backbone.tower.blocks[0].parameters())
    # Per token, a block takes 2 operations for each weight and 4 × width for each token.
    return backbone.tower.readout_layer, tokens * (2 * weights + 4 * tokens * width)


def _adapted_blocks(depth: Depth, blocks: int) -> int:
    if depth == "readout":
        return 0
    return blocks if depth == "all" else min(depth, blocks)
