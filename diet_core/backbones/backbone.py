"""What the rest of the package knows about a model."""

import copy
import hashlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from diet_core.backbones.tower import Placement, Tower, frozen, sharing_weights
from diet_core.errors import DietError
from diet_core.runs.record import Edit
from diet_core.runs.settings import Depth


class Backbone(ABC):
    """A frozen float32 model from one library, and our Tower over its vision weights."""

    # Whether stock PEFT can load an adapter onto this library's models.
    takes_peft_adapters: bool

    def __init__(self, model: nn.Module, tower: Tower, preprocessing: str) -> None:
        self.model = model.eval().requires_grad_(False)
        self.tower = tower.eval()
        self.device = next(model.parameters()).device
        self.logit_scale = float(model.get_parameter("logit_scale").exp())
        self.tokenizing = threading.Lock()  # fast tokenizers refuse a second thread
        self._preprocessing = preprocessing
        self._towers: dict[torch.dtype, Tower] = {}

    @abstractmethod
    def preprocess(self, image: Image.Image) -> Tensor:
        """-> [3, height, width]"""

    @abstractmethod
    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        """-> [prompts, context length]"""

    @abstractmethod
    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        """Text embeddings, by the library's own forward pass."""

    @abstractmethod
    def embed_pixels(self, model: nn.Module, pixels: Tensor) -> Tensor:
        """Image embeddings from `self.model` or an edited copy, by the library's forward pass."""

    @abstractmethod
    def tower_over(self, model: nn.Module) -> Tower:
        """Our tower over the weights of `self.model` or an edited copy."""

    @abstractmethod
    def save(self, model: nn.Module, folder: Path) -> None:
        """Write a folder that the library loads."""

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes an embedding, and not with the model's name."""
        heads = self.tower.readout.attention.heads
        digest = hashlib.sha256(f"{self.model!r} {heads} {self._preprocessing}".encode())
        for parameter in self.model.parameters():
            digest.update(parameter.cpu().contiguous().numpy().data)
        return digest.hexdigest()

    @cached_property
    def token_shape(self) -> tuple[int, int]:
        """A picture's number of tokens, and their width."""
        pixels = self.preprocess(Image.new("RGB", (32, 32)))[None].to(self.device)
        _, tokens, width = self.tower.stem(pixels).shape
        return tokens, width

    @cached_property
    def dimensions(self) -> int:
        pooled = torch.zeros(1, self.token_shape[1], device=self.device)
        return self.tower.readout.finish(pooled).shape[1]

    def level_of(self, depth: Depth) -> int:
        """The lowest level with adapters above it."""
        top = self.tower.top
        if depth == "readout":
            return top
        if depth == "all":
            return 0
        # CLIP's readout is its last block, while SigLIP's comes after the last.
        blocks = top + (self.tower.readout.probe is None)
        if depth > blocks:
            raise DietError(f"depth cannot be {depth}: this model has {blocks} blocks.")
        return blocks - depth

    def tower_in(self, dtype: torch.dtype) -> Tower:
        """The tower with its blocks in `dtype`. The stem and the readout stay in float32."""
        if dtype not in self._towers:
            blocks = sharing_weights(self.tower.blocks, dtype)
            self._towers[dtype] = Tower(self.tower.stem, blocks, self.tower.readout)
        return self._towers[dtype]

    def move_to(self, device: torch.device) -> None:
        self.device, self._towers = device, {}
        self.tower = self.tower_over(self.model.to(device)).eval()

    def placement(self, projection: str) -> Placement:
        """Find a projection of the tower in the library's model, by the memory they share."""
        weight = self.tower.get_parameter(f"{projection}.weight")
        for name, parameter in self.model.named_parameters():
            offset = weight.data_ptr() - parameter.data_ptr()
            if 0 <= offset < parameter.nbytes:
                first_row = offset // parameter[0].nbytes
                return Placement(name, slice(first_row, first_row + len(weight)))
        raise LookupError(projection)

    def edited_tensors(self, edit: Edit) -> dict[str, Tensor]:
        tensors = {
            name: torch.tensor(new, device=self.device) for name, new in edit.tensors.items()
        }
        for name, (down, up) in edit.factors.items():
            change = torch.tensor(up, device=self.device) @ torch.tensor(down, device=self.device)
            tensors[name] = self.model.get_parameter(name) + change
        return tensors

    def as_tensors(self, edit: Edit) -> Edit:
        tensors = self.edited_tensors(edit)
        return Edit(tensors={name: tensor.cpu().numpy() for name, tensor in tensors.items()})

    def edited(self, edit: Edit) -> "Backbone":
        """This backbone with the edit in its weights. It shares all that the edit leaves."""
        edited = copy.copy(self)
        edited.model, edited._towers = self.merged(edit), {}
        edited.tower = self.tower_over(edited.model).eval()
        vars(edited).pop("fingerprint", None)
        return edited

    def merged(self, edit: Edit) -> nn.Module:
        """A copy of the library's model with the edit in its weights."""
        model = sharing_weights(self.model)
        for name, tensor in self.edited_tensors(edit).items():
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, frozen(tensor))
        return model
