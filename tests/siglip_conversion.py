"""Rewrite transformers' SigLIP checkpoint as open_clip's ViT-B-16-SigLIP."""

import json
import re

import open_clip
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

RENAMES = {
    r"vision_model\.embeddings\.patch_embedding": "visual.trunk.patch_embed.proj",
    r"vision_model\.embeddings\.position_embedding\.weight": "visual.trunk.pos_embed",
    r"vision_model\.post_layernorm": "visual.trunk.norm",
    r"vision_model\.head\.probe": "visual.trunk.attn_pool.latent",
    r"vision_model\.head\.attention\.out_proj": "visual.trunk.attn_pool.proj",
    r"vision_model\.head\.layernorm": "visual.trunk.attn_pool.norm",
    r"vision_model\.head": "visual.trunk.attn_pool",
    r"vision_model\.encoder\.layers": "visual.trunk.blocks",
    r"(visual.*)layer_norm": r"\1norm",
    r"(visual.*)self_attn\.out_proj": r"\1attn.proj",
    r"(visual.*)self_attn\.q_proj": r"\1attn.qkv",
    r"text_model\.embeddings\.position_embedding\.weight": "text.positional_embedding",
    r"text_model\.embeddings": "text",
    r"text_model\.final_layer_norm": "text.ln_final",
    r"text_model\.head": "text.text_projection",
    r"text_model\.encoder\.layers": "text.transformer.resblocks",
    r"(text\..*)layer_norm": r"\1ln_",
    r"(text\..*)self_attn\.q_proj\.": r"\1attn.in_proj_",
    r"(text\..*)self_attn": r"\1attn",
    r"(text\..*)fc1": r"\1c_fc",
    r"(text\..*)fc2": r"\1c_proj",
}


def convert(model_id, folder):
    source = AutoModel.from_pretrained(model_id).state_dict()
    target = {}
    for name, tensor in source.items():
        if ".k_proj." in name or ".v_proj." in name:
            continue
        if ".q_proj." in name:
            tensor = torch.cat([source[name.replace("q_proj", f"{part}_proj")] for part in "qkv"])
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        target[name] = tensor
    pool = "visual.trunk.attn_pool"
    for kind in ("weight", "bias"):
        packed = target.pop(f"{pool}.attention.in_proj_{kind}")
        target[f"{pool}.q.{kind}"], target[f"{pool}.kv.{kind}"] = packed.split([768, 1536])
        target[f"logit_{'scale' if kind == 'weight' else kind}"].squeeze_()
    target["visual.trunk.pos_embed"].unsqueeze_(0)
    save_file({k: v.clone() for k, v in target.items()}, folder / "open_clip_model.safetensors")

    config = open_clip.get_model_config("ViT-B-16-SigLIP")
    # The checkpoint was trained with GELU's tanh approximation.
    config["vision_cfg"]["act_kwargs"] = config["text_cfg"]["act_kwargs"] = {"approximate": "tanh"}
    preprocess = {
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
        "interpolation": "bicubic",
        "resize_mode": "squash",
    }
    settings = {"model_cfg": config, "preprocess_cfg": preprocess}
    (folder / "open_clip_config.json").write_text(json.dumps(settings))
    AutoTokenizer.from_pretrained(model_id).save_pretrained(folder)
    return str(folder)
