"""Stand in for a photo service: embed a folder with the untouched model, and store the result.

python examples/takedown/make_index.py FOLDER INDEX.parquet
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

MODEL = "google/siglip-base-patch16-224"


@torch.no_grad()
def main(folder: str, out: str) -> None:
    model, processor = AutoModel.from_pretrained(MODEL), AutoProcessor.from_pretrained(MODEL)
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    embeddings = []
    for path in paths:
        pixels = processor(images=Image.open(path).convert("RGB"), return_tensors="pt")
        embeddings.append(model.get_image_features(**pixels).pooler_output[0].numpy())
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": [path.name for path in paths], "embedding": embeddings}), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
