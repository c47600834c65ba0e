"""Backbone: the interface behind which transformers' and open_clip's models look alike.

The text tower is split in front of its last feed-forward layer. The *trunk* below the split is
never edited, so its output, the *text features*, is computed once for each prompt.

Shapes: N prompts, W width, D dimensions.
"""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from diet_core.models.fast_layers import use_fastest_products
from diet_core.models.hardware import keep_float32_exact
from diet_core.models.tower import BorrowedLinear, TextTrunk, Tower, copy_sharing_weights, frozen
from diet_core.records.edit import Edit
from diet_core.records.settings import Depth
from diet_core.utils.errors import DietError

FINGERPRINT_PREFIX = "weights-sha256:"


@dataclass(frozen=True)
class ParameterSlice:
    """Where a layer's weight lives in the library's model: in these rows of a parameter."""

    parameter: str
    rows: slice


@dataclass(frozen=True)
class TextReadout:
    """The editable end of the text tower: the last feed-forward layer, norm and projection."""

    mlp_norm: nn.Module
    mlp: nn.Module
    final_norm: nn.Module
    projection: nn.Module

    def output(self, features: Tensor) -> Tensor:  # [N, W] -> [N, W]
        return features + self.mlp(self.mlp_norm(features))

    def project(self, output: Tensor) -> Tensor:  # [N, W] -> [N, D]
        return self.projection(self.final_norm(output))


class Backbone(ABC):
    """A frozen float32 model from one library, and our Tower over its vision weights."""

    # Whether stock PEFT can load an adapter onto this library's models.
    takes_peft_adapters: bool
    # The commit of a model from the Hub.
    revision: str | None

    def __init__(self, model: nn.Module, tower: Tower, preprocessing: str) -> None:
        self.model = model.eval().requires_grad_(False)
        self.tower = tower.eval()
        self.device = next(model.parameters()).device
        keep_float32_exact(self.device)
        self.logit_scale = float(model.get_parameter("logit_scale").exp())
        # Only a model that was trained with a sigmoid loss, such as SigLIP, has a bias.
        bias = getattr(model, "logit_bias", None)
        self.logit_bias = None if bias is None else float(bias)
        self._preprocessing = preprocessing
        self._towers: dict[torch.dtype, Tower] = {}

    @abstractmethod
    def preprocess(self, image: Image.Image) -> Tensor:
        """Return an image's pixel values. -> [3, height, width]"""

    @abstractmethod
    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        """Return the prompts' token ids. -> [prompts, context length]"""

    @abstractmethod
    def embed_tokens(self, model: nn.Module, token_ids: Tensor) -> Tensor:
        """Return the library's own text embeddings, from `self.model` or an edited copy."""

    @abstractmethod
    def embed_pixels(self, model: nn.Module, pixels: Tensor) -> Tensor:
        """Return the library's own image embeddings, from `self.model` or an edited copy."""

    @abstractmethod
    def tower_over(self, model: nn.Module) -> Tower:
        """Return our tower over the weights of `self.model` or an edited copy."""

    @abstractmethod
    def make_text_trunk(self) -> TextTrunk:
        """Return the text tower without its `text_readout`, if it has one."""

    @property
    @abstractmethod
    def text_readout(self) -> TextReadout | None:
        """The end of the text tower, unless that is of a kind that cannot be split."""

    @abstractmethod
    def save(self, model: nn.Module, folder: Path) -> None:
        """Write a folder that the library loads."""

    def text_trunk(self) -> TextTrunk | None:
        """Return a new trunk over this model's weights, unless the tower cannot be split."""
        return copy_sharing_weights(self.make_text_trunk()) if self.text_readout else None

    @torch.no_grad()
    def embed_text_features(self, features: Tensor) -> Tensor:
        """Return unit embeddings on the CPU, with any edit that this backbone has."""
        if readout := self.text_readout:
            features = readout.project(readout.output(features.to(self.device)))
        return F.normalize(features, dim=-1).cpu()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights alone, whatever their names and order or the library's version."""
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            hashes = threads.map(hashlib.sha256, map(raw_bytes, self.model.parameters()))
        digests = sorted(sha256.digest() for sha256 in hashes)
        return FINGERPRINT_PREFIX + hashlib.sha256(b"".join(digests)).hexdigest()

    @cached_property
    def cache_key(self) -> str:
        """A hash that changes with anything that changes an embedding, and not with the name."""
        return hashlib.sha256(f"{self.architecture} {self.fingerprint}".encode()).hexdigest()

    @property
    def architecture(self) -> str:
        return f"{self.model!r} {self.tower.readout.attention.heads} {self._preprocessing}"

    @cached_property
    def token_shape(self) -> tuple[int, int]:
        """An image's number of tokens, and their width."""
        pixels = self.preprocess(Image.new("RGB", (32, 32)))[None].to(self.device)
        _, tokens, width = self.tower.stem(pixels).shape
        return tokens, width

    @cached_property
    def dimensions(self) -> int:
        """The length of an embedding."""
        pooled = torch.zeros(1, self.token_shape[1], device=self.device)
        return self.tower.readout.finish(pooled).shape[1]

    def layer_of(self, depth: Depth) -> int:
        """Return the lowest layer that a run of this depth may change."""
        readout_layer = self.tower.readout_layer
        if depth == "readout":
            return readout_layer
        if depth == "all":
            return 0
        # CLIP's readout is its last block, while SigLIP's comes after the last.
        blocks = readout_layer + int(self.tower.readout.probe is None)
        if depth > blocks:
            raise DietError(f"depth cannot be {depth}: this model has {blocks} blocks.")
        return blocks - depth

    def tower_in(self, dtype: torch.dtype) -> Tower:
        """Return the tower with its blocks in `dtype`. The stem and the readout stay in float32."""
        if dtype not in self._towers:
            blocks = copy_sharing_weights(self.tower.blocks, dtype)
            use_fastest_products(blocks)
            self._towers[dtype] = Tower(self.tower.stem, blocks, self.tower.readout)
        return self._towers[dtype]

    def move_to(self, device: torch.device) -> None:
        self.device = device
        keep_float32_exact(device)
        self._towers = {}
        self.tower = self.tower_over(self.model.to(device)).eval()

    def slice_of(self, layer: nn.Module) -> ParameterSlice:
        """Return the name and rows that a Linear layer's weight has in the library's model."""
        names = {id(parameter): name for name, parameter in self.model.named_parameters()}
        if isinstance(layer, BorrowedLinear):
            return ParameterSlice(names[layer.source_id], layer.rows)
        return ParameterSlice(names[id(layer.weight)], slice(None))

    @torch.no_grad()
    def low_rank_edit(self, changes: Iterable[tuple[ParameterSlice, Tensor, Tensor]]) -> Edit:
        """Return the edit that adds B A to each slice. B is padded to the parameter's full size."""
        edit = Edit()
        for target, down, up in changes:
            padded = torch.zeros(len(self.model.get_parameter(target.parameter)), len(down))
            padded[target.rows] = up.cpu()
            edit = edit.plus_factors({target.parameter: (down.cpu().numpy(), padded.numpy())})
        return edit if self.takes_peft_adapters else self.as_tensors(edit)

    def edited_tensors(self, edit: Edit) -> dict[str, Tensor]:
        """Return the new value of each parameter that the edit changes."""
        tensors = {
            name: torch.tensor(new, device=self.device) for name, new in edit.tensors.items()
        }
        for name, (down, up) in edit.factors.items():
            change = torch.tensor(up, device=self.device) @ torch.tensor(down, device=self.device)
            tensors[name] = self.model.get_parameter(name) + change
        return tensors

    def as_tensors(self, edit: Edit) -> Edit:
        """Return the edit as replaced parameters, in place of low-rank factors."""
        tensors = self.edited_tensors(edit)
        return Edit(tensors={name: tensor.cpu().numpy() for name, tensor in tensors.items()})

    def edited(self, edit: Edit) -> "Backbone":
        """Return a backbone with the edit in its weights. Unchanged weights are shared."""
        if edit.projection:
            return self
        edited = copy.copy(self)
        edited.model = self.merged(edit)
        edited._towers = {}
        edited.tower = self.tower_over(edited.model).eval()
        for stale in ("fingerprint", "cache_key"):
            vars(edited).pop(stale, None)
        return edited

    def merged(self, edit: Edit) -> nn.Module:
        """Return a copy of the library's model with the edit in its weights."""
        model = copy_sharing_weights(self.model)
        for name, tensor in self.edited_tensors(edit).items():
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, frozen(tensor))
        return model


def raw_bytes(parameter: Tensor) -> memoryview:
    return parameter.cpu().contiguous().numpy().data
