"""open_clip's ViT models: its own CLIP transformer, and SigLIP through timm."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

from diet_core.errors import DietError
from diet_core.models.backbone import Backbone
from diet_core.models.tower import Attention, Block, Readout, Tower, linear_over, unpack

CONFIG_FILE = "open_clip_config.json"


class OpenClipBackbone(Backbone):
    """A ViT that open_clip loads."""

    # q, k and v are packed into one parameter, which PEFT cannot adapt separately.
    takes_peft_adapters = False

    def __init__(self, source: str, device: torch.device) -> None:
        name, tag = _name_and_tag(source)
        # OpenAI's weights need QuickGELU, and open_clip only warns of a mismatch.
        quick_gelu = bool(tag and open_clip.get_pretrained_cfg(name, tag).get("quick_gelu"))
        model, _, self._transform = open_clip.create_model_and_transforms(
            name, tag, device=device, force_quick_gelu=quick_gelu, require_pretrained=True
        )
        self._library_model = model.eval()
        self._tokenizer = open_clip.get_tokenizer(name)
        self._config = {
            "model_cfg": open_clip.get_model_config(name)
            | ({"quick_gelu": True} if quick_gelu else {}),
            "preprocess_cfg": open_clip.get_model_preprocess_cfg(model),
        }
        super().__init__(
            model, self._matching_tower(source), json.dumps(self._config["preprocess_cfg"])
        )

    def tower_over(self, model: Any) -> Tower:
        visual = model.visual
        return _siglip_tower(visual) if hasattr(visual, "trunk") else _clip_tower(visual)

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._transform(image)

    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        return self._tokenizer(list(prompts))

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        return self._library_model.encode_text(token_ids)

    def embed_pixels(self, model: Any, pixels: Tensor) -> Tensor:
        return model.encode_image(pixels)

    def save(self, model: nn.Module, folder: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
        save_file(tensors, folder / "open_clip_model.safetensors")
        (folder / CONFIG_FILE).write_text(json.dumps(self._config, indent=2), encoding="utf-8")
        if isinstance(self._tokenizer, open_clip.tokenizer.HFTokenizer):
            self._tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def _matching_tower(self, source: str) -> Tower:
        """Return our tower, once it has matched the library's output. open_clip has many
        variants.
        """
        model = self._library_model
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


def _clip_tower(visual: Any) -> Tower:
    def block(layer: Any) -> Block:
        own = layer.attn
        q, k, v = unpack(own.in_proj_weight, own.in_proj_bias, 3)
        attention = Attention(own.num_heads, q, k, v, own.out_proj)
        return Block(layer.ln_1, attention, layer.ln_2, layer.mlp)

    *blocks, last = map(block, visual.transformer.resblocks)
    projection = nn.Sequential(visual.ln_post, linear_over(visual.proj.T, None))
    return Tower(_ClipStem(visual), blocks, Readout(last, None, projection))


def _siglip_tower(visual: Any) -> Tower:
    def block(layer: Any) -> Block:
        own = layer.attn
        q, k, v = unpack(own.qkv.weight, own.qkv.bias, 3)
        return Block(
            layer.norm1, Attention(own.num_heads, q, k, v, own.proj), layer.norm2, layer.mlp
        )

    trunk = visual.trunk
    pool = visual.trunk.attn_pool
    k, v = unpack(pool.kv.weight, pool.kv.bias, 2)
    attention = Attention(pool.num_heads, pool.q, k, v, pool.proj)
    readout = Readout(Block(trunk.norm, attention, pool.norm, pool.mlp), pool.latent, visual.head)
    return Tower(_SiglipStem(trunk), map(block, trunk.blocks), readout)
