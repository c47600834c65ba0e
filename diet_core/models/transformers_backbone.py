"""CLIP and SigLIP through transformers."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

from diet_core.models.backbone import Backbone, TextReadout
from diet_core.models.tower import (
    Attention,
    Block,
    BorrowedLinear,
    Readout,
    TextTrunk,
    Tower,
    unpack,
)
from diet_core.records.model_names import hub_revision
from diet_core.utils.errors import DietError

# sentence-transformers overrules the tokenizer's padding, unless these files ask for it again.
_SENTENCE_TRANSFORMERS_FILES = {
    "modules.json": [
        {
            "idx": 0,
            "name": "0",
            "path": "",
            "type": "sentence_transformers.base.modules.transformer.Transformer",
        }
    ],
    "sentence_bert_config.json": {
        "transformer_task": "feature-extraction",
        "modality_config": {
            "text": {"method": "get_text_features", "method_output_name": "pooler_output"},
            "image": {"method": "get_image_features", "method_output_name": "pooler_output"},
        },
        "module_output_name": "sentence_embedding",
        "processing_kwargs": {"text": {"padding": "max_length"}},
    },
}


class TransformersBackbone(Backbone):
    """A CLIP or SigLIP model that transformers loads."""

    takes_peft_adapters = True

    def __init__(self, source: str, device: torch.device) -> None:
        # What is on disk comes first: without a network, asking the Hub ends in long timeouts.
        with _quiet_transformers():
            try:
                self._load(source, device, local_files_only=True)
            except (OSError, TypeError, ValueError):  # the last two: tokenizer files are missing
                self._load(source, device, local_files_only=False)

    def _load(self, source: str, device: torch.device, **options: Any) -> None:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False, **options)
        if config.model_type not in _TOWERS:
            raise DietError(f"{source} is a {config.model_type} model. Choose a CLIP or a SigLIP.")
        # A checkpoint's own float16 would give NaN under Adam.
        model, report = AutoModel.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            adapter_kwargs=dict(options),
            **options,
        )
        if report["missing_keys"]:
            raise DietError(f"{source} lacks some of its weights. Choose a complete model.")
        model.to(device)
        self.revision = hub_revision(source, "config.json")
        self._tokenizer = AutoTokenizer.from_pretrained(source, **options)
        # Without its files, CLIP's tokenizer loads all the same, and reads every name alike.
        if set(self._tokenizer.get_vocab()) <= set(self._tokenizer.all_special_tokens):
            raise ValueError("its tokenizer's files are missing")
        self._processor = AutoImageProcessor.from_pretrained(source, **options)
        self._context_length = config.text_config.max_position_embeddings
        super().__init__(model, self.tower_over(model), self._processor.to_json_string())

    def tower_over(self, model: Any) -> Tower:
        return _TOWERS[model.config.model_type](model)

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._processor(images=image, return_tensors="pt")["pixel_values"][0]

    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        # SigLIP reads its last position, so any other padding wrecks its accuracy.
        return self._tokenizer(
            list(prompts),
            padding="max_length",
            max_length=self._context_length,
            truncation=True,
            return_tensors="pt",
        )["input_ids"]

    def embed_tokens(self, model: Any, token_ids: Tensor) -> Tensor:
        return model.get_text_features(input_ids=token_ids).pooler_output

    def make_text_trunk(self) -> TextTrunk:
        text: Any = self.model.text_model
        is_clip, end_id = text.config.model_type == "clip_text_model", text.config.eos_token_id

        def find_ends(token_ids: Tensor) -> Tensor:
            if not is_clip:
                return torch.full_like(token_ids[:, 0], token_ids.shape[1] - 1)
            # Early configurations have a wrong id for the end, whose true one is the largest.
            return (token_ids if end_id == 2 else (token_ids == end_id).int()).argmax(-1)

        tokens, positions = text.embeddings.token_embedding, text.embeddings.position_embedding
        blocks = map(_block, text.encoder.layers)
        return TextTrunk(tokens, positions.weight, blocks, find_ends, is_causal=is_clip)

    @property
    def text_readout(self) -> TextReadout:
        model: Any = self.model
        text = model.text_model
        last = text.encoder.layers[-1]
        projection = text.head if model.config.model_type == "siglip" else model.text_projection
        return TextReadout(last.layer_norm2, last.mlp, text.final_layer_norm, projection)

    def embed_pixels(self, model: Any, pixels: Tensor) -> Tensor:
        return model.get_image_features(pixel_values=pixels).pooler_output

    def save(self, model: Any, folder: Path) -> None:
        with _quiet_transformers():
            for part in (model, self._tokenizer, self._processor):
                part.save_pretrained(folder)
            if model.config.model_type == "siglip":
                self._save_siglip_defaults(folder)

    def _save_siglip_defaults(self, folder: Path) -> None:
        """Make the saved tokenizer read as ours does: in lower case, and padded to full length."""
        # SigLIP 2 was trained on lower case, but comes with Gemma's tokenizer, which keeps case.
        is_gemma = isinstance(self._tokenizer, transformers.GemmaTokenizer)
        tokenizer_class = transformers.Siglip2Tokenizer if is_gemma else AutoTokenizer
        tokenizer = tokenizer_class.from_pretrained(folder)
        tokenizer.padding_side = self._tokenizer.padding_side
        tokenizer.model_max_length = self._context_length
        tokenizer.model_input_names = ["input_ids"]  # a mask would hide the padding that it reads
        tokenizer.init_kwargs |= {
            "padding": "max_length",
            "truncation": True,
            "model_input_names": tokenizer.model_input_names,
            "tokenizer_class": type(tokenizer).__name__,
        }
        tokenizer.save_pretrained(folder)
        for name, content in _SENTENCE_TRANSFORMERS_FILES.items():
            (folder / name).write_text(json.dumps(content, indent=2), "utf-8")


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hide transformers' advice and bars for one call, since we report progress and errors."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(
        lambda make_bar, args, kwargs: make_bar(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(hook)
        transformers.logging.set_verbosity(verbosity)


def _block(layer: Any) -> Block:
    attn = layer.self_attn
    attention = Attention(attn.num_heads, attn.q_proj, attn.k_proj, attn.v_proj, attn.out_proj)
    return Block(layer.layer_norm1, attention, layer.layer_norm2, layer.mlp)


def _clip_tower(model: Any) -> Tower:
    vision = model.vision_model
    *blocks, last = map(_block, vision.encoder.layers)
    projection = nn.Sequential(vision.post_layernorm, model.visual_projection)
    stem = nn.Sequential(vision.embeddings, vision.pre_layrnorm)
    return Tower(stem, blocks, Readout(last, None, projection))


def _siglip_tower(model: Any) -> Tower:
    vision = model.vision_model
    head = vision.head
    q, k, v = unpack(head.attention.in_proj_weight, head.attention.in_proj_bias, 3)
    out = BorrowedLinear(head.attention.out_proj.weight, head.attention.out_proj.bias)
    attention = Attention(head.attention.num_heads, q, k, v, out)
    pooling = Block(vision.post_layernorm, attention, head.layernorm, head.mlp)
    readout = Readout(pooling, head.probe, nn.Identity())
    return Tower(vision.embeddings, map(_block, vision.encoder.layers), readout)


_TOWERS = {"clip": _clip_tower, "siglip": _siglip_tower}
