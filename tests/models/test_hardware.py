import subprocess
from types import SimpleNamespace

import pytest
import torch

from diet_core.models.hardware import best_device, unused_gpu_hint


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
