"""What the commands cost beyond their libraries."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.registry import Table, Workplace, benchmark
from diet_core.records.model_names import DEFAULT_MODEL

_TURNS = 5
_DIET = [sys.executable, "-m", "diet_core.cli"]
# It ends as `diet` does, without collecting torch's objects, which would flatter the ratio.
_LIBRARIES_ALONE = f"""
import atexit, gc
atexit.register(gc.freeze)
import ot, peft, torch
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer
for part in (AutoModel, AutoTokenizer, AutoImageProcessor):
    part.from_pretrained("{DEFAULT_MODEL}")
"""


@benchmark
def start_up(_: Workplace) -> Table:
    ours, alone = [], []
    with tempfile.TemporaryDirectory() as scratch:
        preparing = _seconds([*_DIET, "prepare"], scratch)
        task = ["unlearn", "--collection", "breeds", "--concept", "pug"]
        for turn in range(_TURNS + 1):  # the first fills the caches
            ours.append(_seconds([*_DIET, *task, "--out", f"{scratch}/{turn}"], scratch))
            alone.append(_seconds([sys.executable, "-c", _LIBRARIES_ALONE], scratch))
    return [
        ["Command", "Seconds"],
        ["`diet prepare`, from empty caches", f"{preparing:.0f}"],
        ["`diet unlearn`, from full ones", f"{median(ours[1:]):.1f}"],
        ["Only importing its libraries and loading the model", f"{median(alone[1:]):.1f}"],
    ]


def _seconds(command: list[str], cache: str) -> float:
    environment = os.environ | {"DIET_CACHE": cache, "HF_HUB_OFFLINE": "1"}
    started = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started
