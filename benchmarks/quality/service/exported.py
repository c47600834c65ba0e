"""An exported model, loaded and run by its own library, with none of this project's model code.

Mute and Guarded change only the last feed-forward layer of a tower. So the library computes that
layer's input once for each picture or text, in bfloat16 where that is fast, and each export runs
its own weights from there on, in float32.
Loading an export checks that nothing else has changed, and that the shortcut gives what the whole
model gives.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoProcessor

_BATCH = 16
_IS_FAST_AT_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@dataclass(frozen=True)
class ExportedTower:
    """One of the library's towers, and its modules from the last feed-forward layer on."""

    prepare: Callable[[Sequence], Tensor]
    whole: Callable[[Tensor], Tensor]
    pooled_position: Callable[[Tensor], Tensor | int]
    norm: nn.Module
    mlp: nn.Module
    finish: Callable[[Tensor], Tensor]

    def layer_inputs(self, items: Sequence) -> Tensor:
        seen: list[Tensor] = []
        prepared = self.prepare(items)
        with self.norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.whole(prepared)
        return seen[0][torch.arange(len(items)), self.pooled_position(prepared)]

    def embed(self, layer_inputs: Tensor) -> Tensor:
        return F.normalize(self.finish(layer_inputs + self.mlp(self.norm(layer_inputs))))


class Library:
    """The untouched model's folder, and then one export of it at a time."""

    def __init__(self, untouched: Path, cache: Path) -> None:
        """`cache` is a folder for the layers' inputs, of this model alone."""
        is_open_clip = (untouched / "open_clip_config.json").exists()
        load = _open_clip if is_open_clip else _siglip
        self.model, self.vision, self.text = load(untouched)
        self.model.eval().requires_grad_(False)
        self.untouched = {name: weight.clone() for name, weight in self.model.state_dict().items()}
        layers = (self.vision.mlp, self.text.mlp)
        self._editable = tuple(
            name for name, module in self.model.named_modules() if module in layers
        )
        self._cache = cache
        self._known: dict[Path | str, np.ndarray] = {}
        cache.mkdir(parents=True, exist_ok=True)

    def use(self, export: Path | None, a_picture: Path, a_text: str) -> None:
        """Take an export's weights, or the untouched ones."""
        weights = load_file(next(export.glob("*.safetensors"))) if export else self.untouched
        for name, weight in weights.items():
            assert name.startswith(self._editable) or weight.equal(self.untouched[name]), name
        self.model.load_state_dict(weights)
        for tower, item in ((self.vision, a_picture), (self.text, a_text)):
            whole = F.normalize(tower.whole(tower.prepare([item])))
            assert (whole @ tower.embed(tower.layer_inputs([item]))[0]).item() > 0.9999

    def images(self, paths: Sequence[Path]) -> np.ndarray:
        return self.vision.embed(self.layer_inputs(self.vision, paths)).numpy()

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.text.embed(self.layer_inputs(self.text, texts)).numpy()

    def layer_inputs(self, tower: ExportedTower, items: Sequence) -> Tensor:
        files = {
            item: self._cache / f"{hashlib.sha256(repr(item).encode()).hexdigest()}.npy"
            for item in items
            if item not in self._known
        }
        missing = [item for item, file in files.items() if not file.exists()]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            with torch.autocast("cpu", enabled=_IS_FAST_AT_BFLOAT16):
                rows = tower.layer_inputs(batch).float()
            for item, row in zip(batch, rows, strict=True):
                np.save(files[item], row.numpy())
        self._known |= {item: np.load(file) for item, file in files.items()}
        return torch.tensor(np.stack([self._known[item] for item in items]))


def _pictures(paths: Sequence[Path]) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in paths]


def _open_clip(folder: Path) -> tuple[nn.Module, ExportedTower, ExportedTower]:
    model, transform = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    vision_layer = model.visual.transformer.resblocks[-1]
    text_layer = model.transformer.resblocks[-1]
    vision = ExportedTower(
        prepare=lambda paths: torch.stack([*map(transform, _pictures(paths))]),
        whole=model.encode_image,
        pooled_position=lambda _: 0,
        norm=vision_layer.ln_2,
        mlp=vision_layer.mlp,
        finish=lambda output: model.visual.ln_post(output) @ model.visual.proj,
    )
    text = ExportedTower(
        prepare=open_clip.get_tokenizer(f"local-dir:{folder}"),
        whole=model.encode_text,
        pooled_position=lambda token_ids: token_ids.argmax(-1),
        norm=text_layer.ln_2,
        mlp=text_layer.mlp,
        finish=lambda output: model.ln_final(output) @ model.text_projection,
    )
    return model, vision, text


def _siglip(folder: Path) -> tuple[nn.Module, ExportedTower, ExportedTower]:
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    options = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
    vision_layer, text_layer = model.vision_model.head, model.text_model.encoder.layers[-1]
    vision = ExportedTower(
        prepare=lambda paths: processor(images=_pictures(paths), **options)["pixel_values"],
        whole=lambda pixels: model.get_image_features(pixels).pooler_output,
        pooled_position=lambda _: 0,
        norm=vision_layer.layernorm,
        mlp=vision_layer.mlp,
        finish=lambda output: output,
    )
    text = ExportedTower(
        prepare=lambda texts: processor(text=list(texts), truncation=True, **options)["input_ids"],
        whole=lambda token_ids: model.get_text_features(token_ids).pooler_output,
        pooled_position=lambda _: -1,
        norm=text_layer.layer_norm2,
        mlp=text_layer.mlp,
        finish=lambda output: model.text_model.head(model.text_model.final_layer_norm(output)),
    )
    return model, vision, text
