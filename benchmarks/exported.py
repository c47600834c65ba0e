"""An exported model, loaded and run by its own library."""

from functools import cache
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F
from PIL import Image
from transformers import AutoModel, AutoProcessor

# What an edit at the readout cannot change runs once for each picture or prompt, and is reused.
_frozen_outputs = {}


class Exported:
    """A folder that `diet export` wrote. `key` names the base model."""

    def __init__(self, folder, key):
        self.key = key
        if Path(folder, "open_clip_config.json").exists():
            self.model, self.transform = open_clip.create_model_from_pretrained(
                f"local-dir:{folder}"
            )
            self.tokenize = open_clip.get_tokenizer(f"local-dir:{folder}")
            self.encode_image, self.encode_text = self.model.encode_image, self.model.encode_text
            towers = (self.model.visual.transformer.resblocks, self.model.transformer.resblocks)
            self.sigmoid = None
        else:
            self.model = model = AutoModel.from_pretrained(folder)
            processor = AutoProcessor.from_pretrained(folder)
            options = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
            self.transform = lambda image: processor(images=image, **options)["pixel_values"][0]
            self.tokenize = lambda texts: processor(text=texts, **options)["input_ids"]
            self.encode_image = lambda pixels: model.get_image_features(pixels).pooler_output
            self.encode_text = lambda tokens: model.get_text_features(tokens).pooler_output
            towers = (model.vision_model.encoder.layers, model.text_model.encoder.layers)
            self.sigmoid = model.logit_scale.exp().item(), model.logit_bias.item()
        self.model.eval()
        for blocks in towers:
            self._remember_all_but_the_last(blocks)
        self._embed_text = cache(self._embed_text)

    @torch.no_grad()
    def images(self, paths):
        rows = []
        for self.current in paths:
            pixels = self.transform(Image.open(self.current).convert("RGB"))
            rows.append(self.encode_image(pixels[None]))
        return F.normalize(torch.cat(rows)).numpy()

    def texts(self, prompts):
        return torch.cat([self._embed_text(prompt) for prompt in prompts]).numpy()

    @torch.no_grad()
    def _embed_text(self, prompt):
        self.current = prompt
        return F.normalize(self.encode_text(self.tokenize([prompt])))

    @torch.no_grad()
    def _remember_all_but_the_last(self, blocks):
        frozen = list(blocks[:-1])
        forwards = [block.forward for block in frozen]
        weights = float(sum(each.double().sum() for block in frozen for each in block.parameters()))

        def remembered(tokens, *arguments, **options):
            key = (self.key, weights, self.current)
            if key not in _frozen_outputs:
                for forward in forwards:
                    tokens = forward(tokens, *arguments, **options)
                _frozen_outputs[key] = tokens
            return _frozen_outputs[key]

        frozen[0].forward = remembered
        for block in frozen[1:]:
            block.forward = lambda tokens, *_, **__: tokens
