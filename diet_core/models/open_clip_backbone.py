"""open_clip's ViT models: its own CLIP transformer, and SigLIP through timm."""

import json
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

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
from diet_core.records import model_names
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.scratch import scratch_folder

_CONFIG_FILE = "open_clip_config.json"
_WEIGHTS_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_WEIGHTS_KEYS = ("model_state_dict", "model")  # open_clip itself looks under "state_dict"


class OpenClipBackbone(Backbone):
    """A ViT that open_clip loads."""

    # q, k and v are packed into one parameter, which PEFT cannot adapt separately.
    takes_peft_adapters = False

    def __init__(self, source: str, device: torch.device) -> None:
        # What is on disk comes first: without a network, asking the Hub ends in long timeouts.
        if _has_weights_on_disk(source):
            with suppress(OSError, RuntimeError, TypeError, ValueError), model_names.hub_offline():
                self._load(source, device)
                return
        self._load(source, device)

    def _load(self, source: str, device: torch.device) -> None:
        if checkpoint := model_names.parse_checkpoint(source):
            name, quick_gelu = checkpoint.architecture, False
            model, self._transform = _load_checkpoint(checkpoint, device)
            self.revision = None
        else:
            name, tag = _name_and_tag(source)
            # OpenAI's weights need QuickGELU, and open_clip only warns of a mismatch.
            quick_gelu = bool(tag and open_clip.get_pretrained_cfg(name, tag).get("quick_gelu"))
            model, _, self._transform = open_clip.create_model_and_transforms(
                name, tag, device=device, force_quick_gelu=quick_gelu, require_pretrained=True
            )
            file = _WEIGHTS_FILES[0] if tag else _CONFIG_FILE
            self.revision = model_names.hub_revision(_repository(name, tag), file)
        self._tokenizer = open_clip.get_tokenizer(name)
        self._config = {
            "model_cfg": open_clip.get_model_config(name)
            | ({"quick_gelu": True} if quick_gelu else {}),
            "preprocess_cfg": open_clip.get_model_preprocess_cfg(model),
        }
        tower = self._matching_tower(model.eval(), source)
        super().__init__(model, tower, json.dumps(self._config["preprocess_cfg"]))

    def tower_over(self, model: Any) -> Tower:
        visual = model.visual
        return _siglip_tower(visual) if hasattr(visual, "trunk") else _clip_tower(visual)

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._transform(image)

    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        return self._tokenizer(list(prompts))

    def embed_tokens(self, model: Any, token_ids: Tensor) -> Tensor:
        return model.encode_text(token_ids)

    def make_text_trunk(self) -> TextTrunk:
        text: Any = getattr(self.model, "text", self.model)
        pooling, end_id = _pooling_of(text)

        def find_ends(token_ids: Tensor) -> Tensor:
            positions = torch.arange(token_ids.shape[1]).to(token_ids).expand_as(token_ids)
            return open_clip.transformer.text_global_pool(positions, token_ids, pooling, end_id)

        blocks, is_causal = map(_clip_block, text.transformer.resblocks), text.attn_mask is not None
        return TextTrunk(
            text.token_embedding, text.positional_embedding, blocks, find_ends, is_causal
        )

    @property
    def text_readout(self) -> TextReadout | None:
        text: Any = getattr(self.model, "text", self.model)
        if not _is_plain_text_tower(text):
            return None
        last = text.transformer.resblocks[-1]
        projection = text.text_projection
        if isinstance(projection, nn.Parameter):
            projection = BorrowedLinear(projection.T, None)
        return TextReadout(last.ln_2, last.mlp, text.ln_final, projection or nn.Identity())

    def embed_pixels(self, model: Any, pixels: Tensor) -> Tensor:
        return model.encode_image(pixels)

    def save(self, model: nn.Module, folder: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
        save_file(tensors, folder / "open_clip_model.safetensors")
        (folder / _CONFIG_FILE).write_text(json.dumps(self._config, indent=2), encoding="utf-8")
        if isinstance(self._tokenizer, open_clip.tokenizer.HFTokenizer):
            self._tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def _matching_tower(self, model: Any, source: str) -> Tower:
        """Return our tower if it matches the library's output, as not all variants do."""
        unsupported = DietError(
            f"{source} is not supported. Choose a plain ViT that pools by its class token, "
            "or a SigLIP."
        )
        pixels = self.preprocess(Image.radial_gradient("L").convert("RGB"))
        pixels = pixels[None].to(model.logit_scale.device)
        try:
            tower = self.tower_over(model)
            ours = tower(pixels)
            theirs = model.encode_image(pixels)
            matches = (ours - theirs).norm() <= 5e-3 * theirs.norm()
        except (AttributeError, RuntimeError) as error:
            raise unsupported from error
        if not matches:
            raise unsupported
        return tower


def _load_checkpoint(checkpoint: model_names.Checkpoint, device: torch.device) -> tuple[Any, Any]:
    """Return the model and its transform. No code in the file is run."""
    name, path = checkpoint.architecture, checkpoint.path
    if name not in open_clip.list_models():
        raise DietError(f"open_clip has no architecture called {name}. One of them is ViT-B-16.")
    if not path.is_file():
        raise DietError(f"There is no checkpoint {path}.")
    # The file does not say how to preprocess images, so follow the architecture's first release.
    tags = open_clip.list_pretrained_tags_by_model(name)
    release = open_clip.get_pretrained_cfg(name, tags[0]) if tags else {}
    keys = ("mean", "std", "interpolation", "resize_mode")
    preparation = {f"image_{key}": release.get(key) for key in keys}
    try:
        with _weights_alone(path) as weights:
            model, _, transform = open_clip.create_model_and_transforms(
                name, str(weights), device=device, weights_only=True, **preparation
            )
    except pickle.UnpicklingError as error:
        raise DietError(
            f"{path} is damaged, or holds pickled code, which is never run. Save the model's "
            "state_dict() alone, or as .safetensors."
        ) from error
    except Exception as error:  # torch, safetensors and open_clip each have errors of their own
        raise DietError(
            f"{path} does not hold the weights of a {name} ({first_line(error)})."
        ) from error
    return model, transform


@contextmanager
def _weights_alone(path: Path) -> Iterator[Path]:
    """Yield the checkpoint, or a copy without what a training loop saved around its weights."""
    saved = {} if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    if key := next((key for key in _WEIGHTS_KEYS if key in saved), None):
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            torch.save(saved[key], Path(folder, "weights.pt"))
            yield Path(folder, "weights.pt")
    else:
        del saved
        yield path


def _name_and_tag(source: str) -> tuple[str, str | None]:
    if Path(source).is_dir():
        return f"local-dir:{source}", None
    if source.startswith("hf-hub:"):
        return source, None
    name, _, tag = source.partition("/")
    tags = open_clip.list_pretrained_tags_by_model(name)
    if tag not in tags:
        known = f" Its tags are: {', '.join(tags)}." if tags else ""
        raise DietError(f"open_clip has no weights called {source}. Write ARCHITECTURE/TAG.{known}")
    return name, tag


def _has_weights_on_disk(source: str) -> bool:
    if model_names.parse_checkpoint(source) or Path(source).is_dir():
        return True
    repository = _repository(*_name_and_tag(source))
    return any(model_names.cached_hub_file(repository, file) for file in _WEIGHTS_FILES)


def _repository(name: str, tag: str | None) -> str:
    if tag is None:
        return name.removeprefix("hf-hub:")
    return open_clip.get_pretrained_cfg(name, tag).get("hf_hub", "").rstrip("/")


def _is_plain_text_tower(text: Any) -> bool:
    """Return whether our blocks can run it. One from transformers, such as RoBERTa, is not."""
    if not (hasattr(text, "ln_final") and hasattr(getattr(text, "transformer", None), "resblocks")):
        return False
    block = text.transformer.resblocks[-1]
    return (
        isinstance(block, open_clip.transformer.ResidualAttentionBlock)
        and isinstance(block.ls_2, nn.Identity)
        and _pooling_of(text)[0] in ("argmax", "eos", "first", "last")
        and getattr(text, "cls_emb", None) is None
        and not getattr(text, "use_pad_mask", False)
    )


def _pooling_of(text: Any) -> tuple[str, int | None]:
    if isinstance(text, open_clip.CLIP):
        return text.text_pool_type, text.text_eos_id
    return text.pool_type, text.eos_id


class _ClipStem(nn.Module):
    """CLIP's patch embedding, class token, positions and first norm."""

    def __init__(self, visual: Any) -> None:
        super().__init__()
        self.patches = visual.conv1
        self.norm = visual.ln_pre
        self.class_token = visual.class_embedding
        self.positions = visual.positional_embedding

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(pixels).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(len(pixels), 1, -1), patches], 1)
        return self.norm(tokens + self.positions)


class _SiglipStem(nn.Module):
    """SigLIP's patch embedding and positions."""

    def __init__(self, trunk: Any) -> None:
        super().__init__()
        self.patches = trunk.patch_embed
        self.positions = trunk.pos_embed

    def forward(self, pixels: Tensor) -> Tensor:
        return self.patches(pixels) + self.positions


def _clip_block(layer: Any) -> Block:
    q, k, v = unpack(layer.attn.in_proj_weight, layer.attn.in_proj_bias, 3)
    attention = Attention(layer.attn.num_heads, q, k, v, layer.attn.out_proj)
    return Block(layer.ln_1, attention, layer.ln_2, layer.mlp)


def _clip_tower(visual: Any) -> Tower:
    *blocks, last = map(_clip_block, visual.transformer.resblocks)
    projection = nn.Sequential(visual.ln_post, BorrowedLinear(visual.proj.T, None))
    return Tower(_ClipStem(visual), blocks, Readout(last, None, projection))


def _siglip_tower(visual: Any) -> Tower:
    def block(layer: Any) -> Block:
        q, k, v = unpack(layer.attn.qkv.weight, layer.attn.qkv.bias, 3)
        attention = Attention(layer.attn.num_heads, q, k, v, layer.attn.proj)
        return Block(layer.norm1, attention, layer.norm2, layer.mlp)

    trunk = visual.trunk
    pool = visual.trunk.attn_pool
    k, v = unpack(pool.kv.weight, pool.kv.bias, 2)
    attention = Attention(pool.num_heads, pool.q, k, v, pool.proj)
    readout = Readout(Block(trunk.norm, attention, pool.norm, pool.mlp), pool.latent, visual.head)
    return Tower(_SiglipStem(trunk), map(block, trunk.blocks), readout)
