"""Choose the device and the precision, and compute reproducibly where every bit matters."""

import math
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import loky
import torch
from threadpoolctl import threadpool_limits

from diet_core.models.int8 import is_fast_at_int8
from diet_core.records.model_names import LISTED_MODELS
from diet_core.records.settings import Depth, Precision
from diet_core.utils.errors import DietError
from diet_core.utils.progress import ResultT

ItemT = TypeVar("ItemT")

_SM = re.compile(r"sm_(\d+)")  # a GPU architecture that torch was built for
_map: ContextVar[Callable[..., Iterator[Any]] | None] = ContextVar("map", default=None)


def best_device() -> torch.device:
    """Return the device that DIET_DEVICE names, or else the fastest one that works."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [name for name, present in available.items() if present]
    fastest = (name for name in usable if name != "cuda" or _has_kernels_for_gpu())
    chosen = os.environ.get("DIET_DEVICE") or next(fastest)
    if chosen not in usable:
        raise DietError(f"DIET_DEVICE is {chosen!r}, but this machine has: {', '.join(usable)}.")
    return torch.device(chosen)


def unused_gpu_hint() -> str:
    """Return why this machine's NVIDIA GPU is not used and how to fix that, or an empty text."""
    if os.environ.get("DIET_DEVICE") or best_device().type != "cpu" or not (gpu := _nvidia_gpu()):
        return ""
    if torch.version.cuda is None:
        cause = "this torch is a CPU build. Install one for CUDA"
    elif torch.cuda.is_available():
        cause = f"it is too old for CUDA {torch.version.cuda}. Install torch for an older CUDA"
    else:
        cause = (
            f"its driver does not run CUDA {torch.version.cuda}. Update the driver, or install "
            "torch for an older CUDA"
        )
    return f"The {gpu} is not used, because {cause}: see https://pytorch.org/get-started/locally/"


def limit_threads_to_cpu_quota() -> None:
    """Use no more threads than a container's share of cores. torch counts the host's."""
    if (allotted := loky.cpu_count()) < torch.get_num_threads():
        torch.set_num_threads(allotted)


def choose_precision(
    asked: Precision, device: torch.device, model: str, depth: Depth = "readout"
) -> Precision:
    """Return `asked`, or for "auto" the fastest that is accurate. `depth` says what is trained.

    int8 serves only frozen blocks, and only the listed models are known to keep their accuracy.
    """
    if asked != "auto":
        return asked
    suits_int8 = depth != "all" and model in LISTED_MODELS and is_fast_at_int8(device)
    if _is_fast_at_bfloat16(device) and not (suits_int8 and depth == "readout"):
        return "bfloat16"
    return "int8" if suits_int8 else "float32"


def portable_precision(saved: Precision) -> Precision:
    """Return the precision in which to reopen a run: its own, unless that is very slow here."""
    is_slow = saved == "bfloat16" and not _is_fast_at_bfloat16(best_device())
    return "float32" if is_slow else saved


def float_type(precision: Precision) -> torch.dtype:
    """Return the type of features, and of the blocks that are trained."""
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def keep_float32_exact(device: torch.device) -> None:
    """Turn off TF32, with which CUDA rounds the inputs of a float32 convolution to 10 bits."""
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def synchronize(device: torch.device) -> None:
    """Wait until an accelerator has done its queued work, so that it can be timed."""
    if device.type != "cpu":
        torch.accelerator.synchronize()


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Within this, no result depends on the number of cores or on what the cache holds.

    A sum's rounding depends on how threads share it, and on what else is in its batch. So each
    piece of work gets one thread, and `parallel_map` uses the cores by doing several at once.
    """
    with torch_threads(1), threadpool_limits(1), _workers(loky.cpu_count(), 1) as pool:
        # Apple's GPU can abort the process if a second thread uses it.
        token = _map.set(pool.map if device.type == "cpu" else map)
        try:
            yield
        finally:
            _map.reset(token)
            pool.shutdown(cancel_futures=True)


def is_deterministic() -> bool:
    return _map.get() is not None


def parallel_map(function: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """Yield the results in order. Outside `deterministic`, each one in turn has all the threads."""
    return (_map.get() or map)(function, items)


def map_sharing_cores(
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT]
) -> list[ResultT]:
    """Return the results in order, with this thread's share of the CPU divided among the items.

    Threads that share one product wait for each other after every operation. With an item each they
    need not, which matters most while another program, such as a browser, holds one of them up.
    """
    threads = torch.get_num_threads()
    count = math.gcd(len(items), threads)
    if count == 1:
        return list(map(function, items))
    with torch_threads(threads // count), _workers(count, threads // count) as pool:
        return list(pool.map(function, items))


def _workers(count: int, threads_each: int) -> ThreadPoolExecutor:
    """Use this inside `torch_threads`, since each worker also sets the default for new threads."""
    return ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads_each,))


def _nvidia_gpu() -> str:
    """Return the first GPU's name, from nvidia-smi, which sees a GPU even if torch does not."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.stdout.partition("\n")[0].strip()


def _has_kernels_for_gpu() -> bool:
    """Return whether torch supports a GPU this old. `is_available` is true even if it does not."""
    built_for = [int(sm[1]) for arch in torch.cuda.get_arch_list() if (sm := _SM.match(arch))]
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor >= min(built_for, default=0)


def _is_fast_at_bfloat16(device: torch.device) -> bool:
    # Without instructions of its own, bfloat16 is emulated and several times slower than float32.
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
