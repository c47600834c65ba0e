"""Embeddings as someone would get them who has a saved run and none of our code."""

from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoProcessor,
    AutoTokenizer,
    CLIPTextModelWithProjection,
    SiglipTextModel,
)


@torch.no_grad()
def embeddings_by_transformers(model_id, paths, adapter=None, merge=False):
    from peft import PeftModel

    model = AutoModel.from_pretrained(model_id)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter)
    if merge:
        model = model.merge_and_unload()
    images = [Image.open(path).convert("RGB") for path in paths]
    pixels = AutoImageProcessor.from_pretrained(model_id)(images=images, return_tensors="pt")
    return F.normalize(model.get_image_features(**pixels).pooler_output).numpy()


@torch.no_grad()
def embeddings_by_open_clip(source, paths):
    """`source` is a folder's path, or the text ARCHITECTURE/TAG."""
    import open_clip

    name = source.split("/") if isinstance(source, str) else [f"local-dir:{source}"]
    model, transform = open_clip.create_model_from_pretrained(*name)
    pixels = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    return F.normalize(model.eval().encode_image(pixels)).numpy()


def shot_paths(run):
    from diet_core.data.dataset import BUILT_IN_FOLDER

    return [BUILT_IN_FOLDER / image.name for image in run.metadata.images if image.role == "shot"]


@torch.no_grad()
def text_embeddings_by_library(folder, prompts, adapter=None):
    """`folder` is a model's, of either library."""
    import open_clip
    from peft import PeftModel

    if Path(folder, "open_clip_config.json").exists():
        model = open_clip.create_model(f"local-dir:{folder}").eval()
        token_ids = open_clip.get_tokenizer(f"local-dir:{folder}")(prompts)
        return F.normalize(model.encode_text(token_ids)).numpy()
    model = AutoModel.from_pretrained(folder)
    padding = {
        "padding": "max_length",
        "max_length": model.config.text_config.max_position_embeddings,
    }
    token_ids = AutoTokenizer.from_pretrained(folder)(prompts, return_tensors="pt", **padding)
    model = PeftModel.from_pretrained(model, adapter) if adapter else model
    return F.normalize(model.get_text_features(token_ids["input_ids"]).pooler_output).numpy()


@torch.no_grad()
def embeddings_by_text_tower(folder, prompts, adapter=None):
    """Load the text tower alone. SigLIP's prompts go through its processor, with its defaults."""
    from peft import PeftModel

    config = AutoConfig.from_pretrained(folder)
    is_siglip = config.model_type == "siglip"
    if is_siglip:
        model = SiglipTextModel.from_pretrained(folder)
    else:
        config.text_config.projection_dim = config.projection_dim
        model = CLIPTextModelWithProjection.from_pretrained(folder, config=config.text_config)
    if adapter:
        # CLIP's projection lies outside the tower.
        PeftModel.from_pretrained(model if is_siglip else model.text_model, adapter)
    length = config.text_config.max_position_embeddings
    padding = {} if is_siglip and not adapter else {"padding": "max_length", "max_length": length}
    inputs = AutoProcessor.from_pretrained(folder)(text=prompts, return_tensors="pt", **padding)
    output = model(input_ids=inputs["input_ids"])
    return F.normalize(output.pooler_output if is_siglip else output.text_embeds).numpy()
