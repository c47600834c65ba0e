"""A device that stands in for a GPU. Its tensors hold real values on the CPU.

It refuses what CUDA or MPS would: a mix of devices, `.numpy()`, float64, a CPU generator, and a
second thread. `install` changes torch for the whole process, so it needs a process of its own.
"""

import sys
import threading
import warnings

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
aten = torch.ops.aten

# Operations that make a tensor from nothing, and so reach no tensor's __torch_dispatch__.
_FACTORIES = (
    "arange arange.start arange.start_step empty.memory_format empty_strided eye eye.m full "
    "linspace ones rand rand.generator randn randn.generator randperm randperm.generator "
    "scalar_tensor zeros _efficientzerotensor"
)
_TAKING_CPU_INDICES = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_kernels = []


class StandInError(RuntimeError):
    pass


class StandInTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise StandInError("MPS has no float64.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=f"{NAME}:0",
        )
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, _, args=(), kwargs=None):
        return _compute(operation, args, kwargs or {})

    # With these two, Module.to swaps a parameter whole.
    def __tensor_flatten__(self):
        return ["on_cpu"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return StandInTensor(inner["on_cpu"])

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        self.on_cpu = other.on_cpu

    def __repr__(self):
        return f"StandInTensor({self.on_cpu})"

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, **_):
        raise StandInError("A tensor on a GPU has no .numpy(). Use .cpu() first.")


def install():
    """Register the device, and make the library take it for the best one."""
    _setup_privateuseone_for_python_backend(NAME)
    library = torch.library.Library("aten", "IMPL")
    _kernels.append(library)  # they are removed when it is collected
    with warnings.catch_warnings(action="ignore"):
        for name in _FACTORIES.split():
            packet, _, overload = name.partition(".")
            operation = getattr(getattr(aten, packet), overload or "default")
            library.impl(name, _kernel(operation), "PrivateUse1")
    # torch.tensor(…, device=…) copies without asking the tensor's class.
    library.impl("_copy_from", lambda old, new, *_: _copy(old, new), "PrivateUse1")
    torch.accelerator.synchronize = lambda: None

    from diet_core.models import hardware

    real = hardware.best_device

    def best_device():
        return real() if "DIET_DEVICE" in hardware.os.environ else torch.device(NAME)

    for name, module in list(sys.modules.items()):
        if (
            name.startswith(("diet_core.", "tests.", "__main__"))
            and vars(module).get("best_device") is real
        ):
            module.best_device = best_device


def _kernel(operation):
    return lambda *args, **kwargs: _compute(operation, args, kwargs)


def _copy(old, new):
    new.on_cpu.copy_(old)
    return new


def _compute(operation, args, kwargs):
    is_backward = torch._C._current_graph_task_id() != -1  # autograd has a thread of its own
    if threading.current_thread() is not threading.main_thread() and not is_backward:
        raise StandInError(f"{operation} was called from a second thread.")
    if kwargs.get("generator") is not None:
        raise StandInError(f"{operation} was given a generator of the CPU.")
    if operation.overloadpacket not in (aten.copy_, aten._to_copy):
        _require_one_device(operation, args, kwargs)
    device = kwargs.get("device")
    cpu_args, cpu_kwargs = pytree.tree_map_only(StandInTensor, lambda t: t.on_cpu, (args, kwargs))
    result = operation(*cpu_args, **cpu_kwargs | ({"device": "cpu"} if device else {}))
    if device and device.type == "cpu":
        return result
    if operation.overloadpacket is aten.copy_:
        return args[0]
    wrapped = pytree.tree_map_only(torch.Tensor, StandInTensor, result)
    return return_and_correct_aliasing(operation, args, kwargs, wrapped)


def _require_one_device(operation, args, kwargs):
    """As on CUDA, a single number may be on the CPU, and so may the indices into a GPU's tensor."""
    if operation.overloadpacket in _TAKING_CPU_INDICES and isinstance(args[0], StandInTensor):
        args = (args[0], *args[2:])
    for value in pytree.tree_leaves((args, kwargs)):
        if isinstance(value, torch.Tensor) and value.is_cpu and value.ndim:
            raise StandInError(f"{operation} was given tensors on two devices.")
