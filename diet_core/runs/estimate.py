"""How long a run will take, from its arithmetic and this machine's speed at matrix products."""

import time
from dataclasses import dataclass
from functools import cache

import torch

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.encoder import Encoder
from diet_core.backbones.hardware import best_device, choose_dtype, wait_for
from diet_core.backbones.loading import loaded_backbone
from diet_core.data.task import Task
from diet_core.evaluation import budget
from diet_core.runs.settings import Settings

# Ratios seen in benchmarks/speed.py on a CPU.
_SHARE_OF_PEAK = 0.65
_TRAINING_PASSES = 3.5  # a step, in forward passes
_READOUT_BLOCKS = 0.015  # a pass through the readout, in passes through a block
_TEXT_BLOCKS = 4  # a name, likewise
_PICTURE_SECONDS = 0.004  # reading and resizing
_STEP_SECONDS = 0.015
_RETAIN_BATCH = 32


@dataclass(frozen=True)
class Size:
    blocks: int
    block_operations: float


_VIT_B_16 = Size(12, 2.9e9)


@dataclass(frozen=True)
class Estimate:
    encode_seconds: float
    train_seconds: float  # if every epoch runs: the brake may end it sooner
    model_is_loaded: bool

    @property
    def seconds(self) -> float:
        return self.encode_seconds + self.train_seconds


def estimate(task: Task, settings: Settings) -> Estimate:
    """A model that is not loaded yet is taken for a ViT-B/16 with nothing cached."""
    sample = budget.sample_for(task, settings)
    pictures, backbone = sample.measured, loaded_backbone(settings.model)
    device = best_device()
    dtype = choose_dtype(settings.precision, device)
    size = size_of(backbone) if backbone else _VIT_B_16
    adapted = {"readout": 0, "all": size.blocks}.get(str(settings.depth))
    adapted = min(int(settings.depth), size.blocks) if adapted is None else adapted

    encoder = Encoder(backbone, dtype) if backbone else None
    names, training = task.names, [picture for _, picture in sample.training]
    template = settings.template or task.template
    encoding = _TEXT_BLOCKS * (encoder.missing_names(names, template) if encoder else len(names))
    for level in {size.blocks, size.blocks - adapted}:
        needed = pictures + (training if level == size.blocks - adapted else [])
        encoding += level * (encoder.missing(needed, level) if encoder else len(needed))

    shots, epochs = len(sample.shots), settings.epochs if settings.entry.rates else 1
    passes = _TRAINING_PASSES * (shots + min(len(training), _RETAIN_BATCH)) * epochs
    passes += min(len(pictures) * epochs, 2 * shots * epochs) if adapted else len(pictures) * epochs
    block_seconds = size.block_operations / (_SHARE_OF_PEAK * product_speed(device, dtype))
    return Estimate(
        encoding * block_seconds + len(pictures) * _PICTURE_SECONDS,
        passes * (adapted + _READOUT_BLOCKS) * block_seconds + epochs * _STEP_SECONDS,
        backbone is not None,
    )


@cache
def product_speed(device: torch.device, dtype: torch.dtype) -> float:
    """Floating-point operations a second, in the best of a few large products."""
    side = 1024 if device.type == "cpu" else 4096
    matrix = torch.ones(side, side, device=device, dtype=dtype)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)
        wait_for(device)
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def size_of(backbone: Backbone) -> Size:
    """Per token, a block costs 2 operations a weight, and 4 W for each token it attends to."""
    tokens, width = backbone.token_shape
    weights = sum(parameter.numel() for parameter in backbone.tower.blocks[0].parameters())
    return Size(backbone.tower.top, tokens * (2 * weights + 4 * tokens * width))
