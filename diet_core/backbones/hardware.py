"""Choose the device and the precision."""

import os

import loky
import torch

from diet_core.errors import DietError
from diet_core.runs.settings import Precision


def best_device() -> torch.device:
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


def use_only_allotted_cores() -> None:
    """In a container torch counts the host's cores, and its threads would fight for the few."""
    if (allotted := loky.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(allotted)


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    use_bfloat16 = _is_fast_at_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


def _is_fast_at_bfloat16(device: torch.device) -> bool:
    # Without instructions of its own, bfloat16 is emulated and several times slower than float32.
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype != torch.float32)


def wait_for(device: torch.device) -> None:
    """Accelerators work behind Python's back, so a stopwatch has to wait for them."""
    if device.type != "cpu":
        torch.accelerator.synchronize()
