"""Small random models of each family, saved as their libraries save real ones."""

import json
import string

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, processors

SIZE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}
VISION = SIZE | {"image_size": 32, "patch_size": 8}
VOCABULARY = ["<pad>", "<unk>", "<start>", "<end>", *string.printable]
TEXT = SIZE | {
    "hidden_size": 64,  # in fewer dimensions, Mute cannot tell a name from thousands of others
    "vocab_size": len(VOCABULARY),
    "max_position_embeddings": 48,
    "pad_token_id": 0,
    "bos_token_id": 2,
    "eos_token_id": 3,
}


def save_siglip(folder):
    config = hf.SiglipConfig(text_config=TEXT | {"projection_size": 32}, vision_config=VISION)
    processor = hf.SiglipImageProcessor(size={"height": 32, "width": 32})
    save_with_letters(_randomised(hf.SiglipModel(config)), processor, folder)


def save_clip(folder):
    config = hf.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=24)
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    save_with_letters(_randomised(hf.CLIPModel(config)), processor, folder)


def save_open_clip(folder):
    import open_clip

    config = {
        "embed_dim": 24,
        "quick_gelu": True,
        "vision_cfg": {
            "image_size": 32,
            "patch_size": 8,
            "layers": 3,
            "width": 32,
            "head_width": 8,
        },
        "text_cfg": {"context_length": 16, "width": 64, "heads": 2, "layers": 2},
    }
    model = _randomised(open_clip.CLIP(**config))
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))


SAVERS = {"siglip": save_siglip, "clip": save_clip, "open_clip": save_open_clip}


@torch.no_grad()
def _randomised(model):
    """Biases and norms too: left at 0 and 1, they would hide a term that we forgot."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.copy_(0.15 * torch.randn(parameter.shape, generator=generator) + is_gain)
    model.logit_scale.fill_(3)
    return model


def save_with_letters(model, processor, folder):
    letters = Tokenizer(models.BPE({t: i for i, t in enumerate(VOCABULARY)}, [], unk_token="<unk>"))
    letters.post_processor = processors.TemplateProcessing(
        "$A <end>", special_tokens=[("<end>", 3)]
    )
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=letters, pad_token="<pad>")
    for part in (model, processor, tokenizer):
        part.save_pretrained(folder)


def fine_tune(folder):
    """Overwrite a saved model with a sibling: the same shapes, and slightly other weights."""
    path = folder / "model.safetensors"
    tensors = {name: 1.05 * tensor for name, tensor in load_file(path).items()}
    path.unlink()  # a loaded model may have the old file mapped into memory
    save_file(tensors, path, metadata={"format": "pt"})
