"""Estimate a run's time from its count of operations and the device's measured speed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F

from diet_core.data.reader import peek_image
from diet_core.data.task import Task
from diet_core.methods.base import BATCH_SIZE
from diet_core.models.backbone import Backbone
from diet_core.models.cache import FeatureCache
from diet_core.models.encoder import Encoder
from diet_core.models.hardware import best_device, choose_dtype, synchronize
from diet_core.models.loading import loaded_backbone
from diet_core.records.settings import Depth, Precision, Settings
from diet_core.training.preparation import choose_images

# These were measured with benchmarks/speed on a CPU.
_SHARE_OF_PEAK = 0.65  # a tower's speed, relative to that of one large matrix product
_EMULATION_SLOWDOWN = 4  # of bfloat16 against float32, on a device without instructions for it
_TRAINING_PASSES = 3.5  # the cost of a training step, in forward passes
_READOUT_BLOCKS = 0.015  # the cost of the readout, in passes of an image through a block
_TEXT_BLOCKS = 4  # the cost of encoding a prompt, in the same unit
_PROMPTS_FOR_A_CONCEPT = 30  # for a method that reads the shared prompts
_IMAGE_SECONDS = 0.004  # to read and resize one image
STEP_SECONDS = 0.015  # the fixed cost of an optimizer step


@dataclass(frozen=True)
class _TowerSize:
    """A tower's number of blocks, and the floating-point operations per block and image."""

    blocks: int
    block_operations: float


_VIT_B_16 = _TowerSize(12, 2.9e9)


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

    auto_dtype: torch.dtype
    operations: Mapping[torch.dtype, float]  # per second, for float32 and for `auto_dtype`

    @classmethod
    def measure(cls) -> "DeviceSpeed":
        device = best_device()
        auto = choose_dtype("auto", device)
        return cls(auto, {dtype: _matmul_speed(device, dtype) for dtype in {torch.float32, auto}})

    def dtype_for(self, precision: Precision) -> torch.dtype:
        return self.auto_dtype if precision == "auto" else getattr(torch, precision)

    def seconds_for(self, operations: float, precision: Precision) -> float:
        emulated = self.operations[torch.float32] / _EMULATION_SLOWDOWN
        speed = self.operations.get(self.dtype_for(precision), emulated)
        return operations / (_SHARE_OF_PEAK * speed)


LAPTOP_SPEED = DeviceSpeed(torch.float32, {torch.float32: 1e11})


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
    encoder = Encoder(backbone, speed.dtype_for(settings.precision), cache) if backbone else None
    size = _tower_size(backbone) if backbone else _VIT_B_16
    adapted = _adapted_blocks(settings.depth, size.blocks)

    prompts = len(task.class_names)
    if encoder:
        template = settings.template or task.template
        prompts = encoder.count_uncached_prompts(task.class_names, template)
    if shared := settings.method_spec.method_class.shared_prompts:
        prompts += _PROMPTS_FOR_A_CONCEPT * len(task.new_concepts)
        prompts += sum(group.count_uncached(encoder) for group in shared) if encoder else 0
    encoded_blocks = _TEXT_BLOCKS * prompts
    frozen = size.blocks - adapted
    # All images are encoded up to the split point, and the evaluated ones on to the readout.
    stages = ((evaluated + training, frozen, frozen), (evaluated, size.blocks, adapted))
    for images, layer, blocks in stages:
        uncached = (
            encoder.count_uncached_images(images, layer) if encoder and blocks else len(images)
        )
        encoded_blocks += blocks * uncached

    shots = len(split.shots)
    epochs = settings.epochs if settings.method_spec.trains else 1
    passes = _TRAINING_PASSES * (shots + min(len(training), BATCH_SIZE)) * epochs
    monitored = min(len(evaluated), 2 * shots) if adapted else len(evaluated)
    passes += monitored * (epochs - 1) + len(evaluated)

    block_seconds = speed.seconds_for(size.block_operations, settings.precision)
    return TimeEstimate(
        encoded_blocks * block_seconds + len(evaluated) * _IMAGE_SECONDS,
        passes * (adapted + _READOUT_BLOCKS) * block_seconds + epochs * STEP_SECONDS,
        backbone is not None,
    )


def _matmul_speed(device: torch.device, dtype: torch.dtype) -> float:
    """Return the floating-point operations per second in the fastest of a few large products."""
    side = 1024 if device.type == "cpu" else 4096
    matrix = torch.ones(side, side, device=device, dtype=dtype)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        F.linear(matrix, matrix)
        synchronize(device)
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def _tower_size(backbone: Backbone) -> _TowerSize:
    """Per token, a block takes 2 operations for each weight and 4 × width for each token."""
    tokens, width = backbone.token_shape
    weights = sum(parameter.numel() for parameter in backbone.tower.blocks[0].parameters())
    return _TowerSize(backbone.tower.readout_layer, tokens * (2 * weights + 4 * tokens * width))


def _adapted_blocks(depth: Depth, blocks: int) -> int:
    if depth == "readout":
        return 0
    return blocks if depth == "all" else min(depth, blocks)
