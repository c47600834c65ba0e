"""An edit under ONNX Runtime's default int8, beside the untouched model under the same."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.quality.service.edits import MODELS, Service
from benchmarks.quality.service.exported import ExportedTower, Library
from benchmarks.quality.service.measures import OTHER_SENTENCES, queries_for
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import export_merged
from diet_core.records.run import is_muted
from diet_core.words.sentences import unrelated_rows

CONCEPT = "beagle"
MUTED = [CONCEPT, "starbucks", "ferrari", "squirtle", "charmander", "van gogh", "weapons"]
_EVERY_SENTENCE = 3
_EVERY_PICTURE = 60


class Whole(nn.Module):
    """One tower as a module, which is what an exporter takes."""

    def __init__(self, model: nn.Module, tower: ExportedTower) -> None:
        super().__init__()
        self.model, self.embed = model, tower.whole

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.embed(inputs))


def in_both_precisions(library: Library, side: str, items: list) -> tuple[np.ndarray, np.ndarray]:
    """Return the items' embeddings in float32 and in int8, one at a time as a service has them."""
    import onnxruntime  # no other benchmark needs it, nor onnx
    from onnxruntime.quantization import quantize_dynamic

    tower = getattr(library, side)
    inputs = tower.prepare(items)
    module = Whole(library.model, tower).eval()
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        with torch.enable_grad():  # or attention takes a fused path, which ONNX lacks
            torch.onnx.export(module.requires_grad_(), (inputs[:1],), exact, dynamo=False)
        module.requires_grad_(False)
        quantize_dynamic(exact, rounded)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(rounded, options)
        name = session.get_inputs()[0].name
        rows = [session.run(None, {name: row[None].numpy()})[0] for row in inputs]
    return module(inputs).numpy(), np.concatenate(rows)


@benchmark
def int8(place: Workplace) -> Table:
    table = [["Model", "Sentences", "Pictures", "Queries still muted"]]
    for model, title in MODELS.items():
        table.append([title, *place.once(f"{model}: int8", partial(_cells, model, place))])
    return table


def _cells(model: str, place: Workplace) -> list[str]:
    """Return the mean cosines between int8 and float32, for the untouched and the edited model."""
    service = Service(model, place)
    index, library = service.index, service.edited
    run = service.mute(MUTED, service.guarded(CONCEPT))
    queries = [query for name in MUTED for query in queries_for(index, name)]
    sentences = [OTHER_SENTENCES[row] for row in unrelated_rows(OTHER_SENTENCES, MUTED)]
    pictures = [picture.path for picture in index.pictures if not picture.shows(CONCEPT)]
    sides: dict[str, list] = {
        "text": queries + sentences[::_EVERY_SENTENCE],
        "vision": pictures[::_EVERY_PICTURE],
    }
    cells, rounded = [], {}
    with tempfile.TemporaryDirectory() as export:
        export_merged(run, export)
        for side, items in sides.items():
            unrelated = slice(len(queries) if side == "text" else 0, None)
            means = []
            for weights in (None, Path(export)):
                library.use(weights, pictures[0], CONCEPT)
                exact, rounded[side, bool(weights)] = in_both_precisions(library, side, items)
                means.append((exact * rounded[side, bool(weights)]).sum(-1)[unrelated].mean())
            cells.append("{:.3f} → {:.3f}".format(*means))
    muted = sum(map(is_muted, rounded["text", False][: len(queries)], rounded["text", True]))
    return [*cells, f"{muted} of {len(queries)}"]
