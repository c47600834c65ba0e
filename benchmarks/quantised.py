"""An edit under ONNX Runtime's default int8, beside the untouched model under the same.

    python -m benchmarks.quantised --photos DIR --model ID

It needs onnx and onnxruntime.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn

from benchmarks.concepts import COARSE_NAMES
from benchmarks.exported import Library, Tower
from benchmarks.service_index import load_index, shots_of
from benchmarks.service_measures import OTHER_SENTENCES, queries_for
from diet_core import Settings, Task, export_merged, unlearn
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.models.loading import load_backbone
from diet_core.words.sentences import unrelated_rows

CONCEPT = "beagle"
MUTED = [CONCEPT, "starbucks", "ferrari", "squirtle", "charmander", "van gogh", "weapons"]
_EVERY = {"text": 3, "vision": 60}  # other sentence, and other picture


class Whole(nn.Module):
    """One tower as a module, which is what an exporter takes."""

    def __init__(self, model: nn.Module, tower: Tower) -> None:
        super().__init__()
        self.model, self.embed = model, tower.whole

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.embed(inputs))


def in_both_precisions(library: Library, side: str, items: list) -> tuple[np.ndarray, np.ndarray]:
    """Return the items' embeddings in float32 and in int8, one at a time as a service has them."""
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


def report(title: str, first: np.ndarray, second: np.ndarray, count: int) -> None:
    """Print the cosines between two sets of embeddings, of which `count` are of the concepts."""
    own, others = np.split((first * second).sum(-1), [count])
    print(
        f"{title}. Mean cosine on others {others.mean():.4f}, on the concepts {own.mean():.4f}, "
        f"of which {(own < 0.9).sum()} of {count} are under 0.9",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    index, model = load_index(arguments.photos), arguments.model
    shots = Task.from_pictures(shots_of(arguments.photos, "pets", CONCEPT), CONCEPT, COARSE_NAMES)
    guarded = unlearn(shots, Settings(method="guarded", model=model))
    run = unlearn(
        Task.from_pictures([], MUTED).after(guarded), Settings(method="mute", model=model)
    )
    paths, own = np.array(index.paths), index.showing(CONCEPT)
    unrelated = [OTHER_SENTENCES[row] for row in unrelated_rows(OTHER_SENTENCES, MUTED)]
    sides = {
        "text": ([query for name in MUTED for query in queries_for(index, name)], unrelated),
        "vision": (list(paths[own][:8]), list(paths[~own])),
    }

    with tempfile.TemporaryDirectory() as scratch:
        untouched, export = Path(scratch, "untouched"), Path(scratch, "export")
        untouched.mkdir()
        load_backbone(model).save(load_backbone(model).model, untouched)
        export_merged(run, export)
        library = Library(untouched, Path(scratch, "memory"))
        for side, (concepts, others) in sides.items():
            items, count = [*concepts, *others[:: _EVERY[side]]], len(concepts)
            results = []
            for label, weights in (("untouched", None), ("edited", export)):
                library.use(weights, paths[0], CONCEPT)
                results.append(in_both_precisions(library, side, items))
                report(f"{side}, {label}: int8 against float32", *results[-1], count)
            for label, before, after in zip(("float32", "int8"), *results, strict=True):
                report(f"{side}, {label}: edited against untouched", before, after, count)


if __name__ == "__main__":
    main()
