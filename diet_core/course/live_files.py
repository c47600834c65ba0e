"""Write the files that the browser downloads: ONNX graphs, their weights in 8 bits, and arrays.

A file is named by its content, so that a browser may keep it for ever.
"""

import hashlib
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data
from torch import Tensor
from torch._decomp import get_decompositions
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from diet_core.course.live_graphs import Graph, onnx_sinkhorn
from diet_core.course.site import LIVE_FOLDER
from diet_core.models.int8 import round_rows

OUTPUT_PREFIX = "out_"  # ONNX refuses an output that has the name of an input

_OPSET = 20
_LARGE_ARRAY = 200_000  # numbers. Smaller arrays stay in their graph, in float32
_MAX_FILE_BYTES = 50_000_000
# ONNX's cross-entropy does not return the count that its gradient is divided by.
_DECOMPOSED: Any = get_decompositions([torch.ops.aten.nll_loss_forward])


class LiveFiles:
    """Writes files into a site's folder, and notes their sizes."""

    def __init__(self, site: Path) -> None:
        self.sizes: dict[str, int] = {}
        self._site = site
        (site / LIVE_FOLDER).mkdir()

    def add(self, content: bytes | bytearray) -> str:
        """Write a file, and return its path in the site."""
        path = f"{LIVE_FOLDER}/{hashlib.sha256(content).hexdigest()[:16]}.bin"
        (self._site / path).write_bytes(content)
        self.sizes[path] = len(content)
        return path

    def add_arrays(self, *arrays: Tensor) -> str:
        return self.add(b"".join(array.numpy().tobytes() for array in arrays))

    def add_graphs(self, graphs: Mapping[str, Graph]) -> dict[str, list[str]]:
        """Write graphs that share weights. Return each one's files: its own, then the weights'."""
        files = [bytearray()]
        places: dict[bytes, tuple[str, int, int]] = {}  # each weight's file, offset and length
        paths = {}
        for name, graph in graphs.items():
            model = _export(graph)
            _round_large_weights(model.graph)
            for weight in filter(_is_large, model.graph.initializer):
                content = weight.raw_data
                if (digest := hashlib.sha256(content).digest()) not in places:
                    if len(files[-1]) + len(content) > _MAX_FILE_BYTES:
                        files.append(bytearray())
                    places[digest] = str(len(files) - 1), len(files[-1]), len(content)
                    files[-1] += content
                set_external_data(weight, *places[digest])
                weight.ClearField("raw_data")
            paths[name] = self.add(model.SerializeToString())
        weights = [self.add(content) for content in files if content]
        return {name: [path, *weights] for name, path in paths.items()}


def _export(graph: Graph) -> onnx.ModelProto:
    """Trace the function, with any gradient that it takes, and translate the trace to ONNX."""
    names, example = list(graph.example), tuple(graph.example.values())
    outputs: list[str] = []

    def positional(*tensors: Tensor) -> tuple[Tensor, ...]:
        results = graph.function(dict(zip(names, tensors, strict=True)))
        outputs[:] = (OUTPUT_PREFIX + name for name in results)
        return tuple(results.values())

    mode: Any = "symbolic" if graph.free_sizes else "fake"
    traced = make_fx(positional, _DECOMPOSED, mode, _allow_non_fake_inputs=True)(*example)
    _drop_idle_nodes(traced)
    free = torch.export.Dim.DYNAMIC
    shapes = tuple(dict.fromkeys(range(graph.free_sizes.get(name, 0)), free) for name in names)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            traced.eval(),
            example,
            input_names=names,
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=_OPSET,
            custom_translation_table={torch.ops.diet.sinkhorn.default: onnx_sinkhorn},
            optimize=False,  # simplifying the graph would drop Adam's ε, as if it were 0
            verbose=False,
        )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # tracebacks, with the paths of this machine
    return model


def _drop_idle_nodes(traced: GraphModule) -> None:
    for node in traced.graph.nodes:
        # Tracing puts these round each product, and the runtime would copy its tensors for them.
        is_reshaping = node.target in (torch.ops.aten.expand.default, torch.ops.aten.view.default)
        changes_nothing = is_reshaping and _shape(node.args[0]) == _shape(node)
        # `Rounding` passes through int16 only for torch's sake, and the WebGPU runtime has none.
        if changes_nothing or node.kwargs.get("dtype") == torch.int16:
            node.replace_all_uses_with(node.args[0])
    traced.graph.eliminate_dead_code()
    traced.recompile()


def _shape(node: Any) -> str:
    return str(node.meta["val"].shape)  # as text, since comparing free sizes would fix them


def _round_large_weights(graph: onnx.GraphProto) -> None:
    """Store large float weights in 8 bits. The runtime restores them once, when it loads."""
    for weight in list(filter(_is_large, graph.initializer)):
        if weight.data_type != onnx.TensorProto.FLOAT:
            continue
        name, values = weight.name, torch.tensor(numpy_helper.to_array(weight))
        levels, scales = (part.numpy() for part in round_rows(values.flatten(1)))
        stored = levels.reshape(values.shape).astype(np.int8)
        weight.CopyFrom(numpy_helper.from_array(stored, f"{name}.levels"))
        scales = scales.reshape(-1, *[1] * (values.ndim - 1))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
        as_floats = helper.make_node(
            "Cast", [f"{name}.levels"], [f"{name}.floats"], to=onnx.TensorProto.FLOAT
        )
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.floats", f"{name}.scales"], [name]))
        graph.node.insert(0, as_floats)


def _is_large(weight: onnx.TensorProto) -> bool:
    return bool(np.prod(weight.dims) >= _LARGE_ARRAY)
