"""Choose the device and the precision."""

import os

import loky
import torch

from diet_core.config.settings import Precision
from diet_core.errors import DietError


def best_device() -> torch.device:
    """Return the device that DIET_DEVICE names, or else the fastest one present."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [name for name, present in available.items() if present]
    wanted = os.environ.get("DIET_DEVICE") or usable[0]
    if wanted not in usable:
        raise DietError(f"DIET_DEVICE is {wanted!r}, but this machine has: {', '.join(usable)}.")
    return torch.device(wanted)


def limit_threads_to_cpu_quota() -> None:
    """Use no more threads than a container's share of cores. torch counts the host's."""
    if (allotted := loky.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(allotted)


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the dtype of the blocks, which for 'auto' is bfloat16 where that is fast."""
    use_bfloat16 = _is_fast_at_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


def _is_fast_at_bfloat16(device: torch.device) -> bool:
    # Without instructions of its own, bfloat16 is emulated and several times slower than float32.
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return a context that computes in `dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype != torch.float32)


def synchronize(device: torch.device) -> None:
    """Wait until an accelerator has done its queued work, so that it can be timed."""
    if device.type != "cpu":
        torch.accelerator.synchronize()
