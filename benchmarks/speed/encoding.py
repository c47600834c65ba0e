"""Encoding speed and accuracy, beside OpenVINO, which is the fastest other runtime on a CPU."""

import os
import random
from functools import partial
from pathlib import Path
from statistics import median

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from benchmarks.registry import Table, Workplace, benchmark
from benchmarks.speed.steps import Action, time_in_turns
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.model_names import DEFAULT_MODEL, PAPER_MODEL
from diet_core.utils.progress import drain

_BATCH = 8
_TIMED_BATCHES = 2
_TURNS = 9
_PHOTOS = 160
_PEER_FLOAT32, _PEER_DEFAULT = "OpenVINO, float32", "OpenVINO, its default"


class _LibraryTower(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.model, self._embed = backbone.model, backbone.embed_pixels

    def forward(self, pixels: Tensor) -> Tensor:
        return self._embed(self.model, pixels)


@benchmark
def encoding(place: Workplace) -> Table:
    heading = ["Model", "Route", "ms a picture", "× OpenVINO's float32", "× its default", "Cosine"]
    models = {"SigLIP": DEFAULT_MODEL, "CLIP B/16": PAPER_MODEL}
    photos = _photos(place.photos)
    rows = ([title, *row] for title, model in models.items() for row in _rows(model, photos))
    return [heading, *rows]


def _photos(folder: Path) -> list[Path]:
    """Return photos of all kinds, but not of the breed from which int8 takes its one photo."""
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    files = [path for path in files if not {"keeshond", "formats"} & set(path.parts)]
    return random.Random(2027).sample(files, _PHOTOS)


@torch.no_grad()
def _rows(model: str, photos: list[Path]) -> Table:
    default = drain(load_encoder(model))
    backbone, stock = default.backbone, _LibraryTower(default.backbone).eval()
    pixels = torch.stack([backbone.preprocess(Image.open(path).convert("RGB")) for path in photos])
    batches = pixels.split(_BATCH)
    ours = {"Ours, float32": Encoder(backbone, "float32")}
    ours[f"Ours, by default ({default.precision})"] = default
    routes = {"The model's own library": stock, **_openvino_routes(stock, batches[0])}
    routes |= {name: partial(_embed, encoder) for name, encoder in ours.items()}

    def timed(name: str) -> Action:
        return lambda: list(map(routes[name], batches[:_TIMED_BATCHES]))

    turns = time_in_turns({name: timed(name) for name in routes}, backbone.device, _TURNS)
    seconds = {name: median(turns[name]) / (_BATCH * _TIMED_BATCHES) for name in routes}
    exact = torch.cat(list(map(stock, batches)))
    rows = []
    for name in routes:
        cosine = "–"
        if name in ours:
            cosines = F.cosine_similarity(torch.cat(list(map(routes[name], batches))), exact)
            cosine = f"{cosines.mean():.4f} (least {cosines.min():.3f})"
        ratios = (f"{seconds[peer] / seconds[name]:.2f}" for peer in (_PEER_FLOAT32, _PEER_DEFAULT))
        rows.append([name, f"{1000 * seconds[name]:.0f}", *ratios, cosine])
    return rows


def _embed(encoder: Encoder, pixels: Tensor) -> Tensor:
    return encoder.tower.readout(encoder.encode_pixels(pixels, encoder.tower.readout_layer))


def _openvino_routes(tower: nn.Module, example: Tensor) -> dict:
    os.environ["CI"] = "true"  # which turns off its telemetry
    import openvino

    converted = openvino.convert_model(tower, example_input=example, input=list(example.shape))
    options = {_PEER_FLOAT32: {"INFERENCE_PRECISION_HINT": "f32"}, _PEER_DEFAULT: {}}
    return {name: openvino.compile_model(converted, "CPU", each) for name, each in options.items()}
