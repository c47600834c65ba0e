import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from diet_core.models.hardware import best_device, keep_float32_exact, unused_gpu_hint


@pytest.fixture
def machine(monkeypatch):
    """A machine whose driver lists a GPU, with a torch that is built for sm_75 and later."""

    def build(cuda, is_found, capability=(8, 6)):
        for name in ("DIET_DEVICE", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="GTX\n"))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_found)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)

    return build


@pytest.mark.parametrize(
    ("state", "cause"),
    [((None, False), "CPU build"), (("13", False), "driver"), (("13", True, (6, 1)), "too old")],
)
def test_an_unused_gpu_is_named_with_the_cure(machine, state, cause, monkeypatch):
    machine(*state)
    assert best_device().type == "cpu"
    assert all(words in unused_gpu_hint() for words in ("GTX", cause, "pytorch.org"))
    monkeypatch.setenv("DIET_DEVICE", "cpu")
    assert unused_gpu_hint() == ""


def test_a_gpu_that_works_needs_no_hint(machine):
    machine("13", True)
    assert (best_device().type, unused_gpu_hint()) == ("cuda", "")


def test_float32_is_not_tf32_on_cuda(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    keep_float32_exact(torch.device("cuda"))
    assert not torch.backends.cudnn.allow_tf32


@pytest.mark.slow
@pytest.mark.parametrize("family", ["siglip", "open_clip"])
def test_everything_runs_on_a_second_device_as_on_the_cpu(family):
    command = [sys.executable, "-m", "tests.check_accelerator", "--stand-in", family]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (finished.returncode, "Device: standin" in finished.stdout) == (0, True), finished


PLANTED_FAULTS = """
import sys, torch
from concurrent.futures import ThreadPoolExecutor
from diet_core import Settings, Task, unlearn
from diet_core.methods import diet
from tests import stand_in_device

stand_in_device.install()
ones = torch.ones(2, device=stand_in_device.NAME)
diet.Diet.objective = lambda self, embeddings, batch: embeddings * torch.ones(len(embeddings), 1)
settings = Settings(model=sys.argv[1], shots=2, per_class=1, epochs=1)
for fault in (
    lambda: unlearn(Task.built_in("bird", "flag"), settings),
    ones.numpy,
    ones.double,
    ThreadPoolExecutor().submit(ones.sum).result,
):
    try:
        fault()
    except stand_in_device.StandInError as error:
        print(error)
"""


@pytest.mark.slow
def test_the_stand_in_device_refuses_what_a_gpu_would(tiny):
    output = subprocess.check_output([sys.executable, "-c", PLANTED_FAULTS, tiny()], text=True)
    causes = ["two devices", ".numpy()", "float64", "second thread"]
    assert all(map(str.__contains__, output.splitlines(), causes)) and output.count("\n") == 4
