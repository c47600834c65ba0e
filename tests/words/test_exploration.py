"""The zero-shot table of the Subspaces tab."""

from types import SimpleNamespace

import torch

from diet_core.words.exploration import zero_shot
from diet_core.words.parts_of_speech import SHIPPED_STATISTICS, load_parts_of_speech


def test_the_noun_subspace_has_enough_directions_to_keep_similar_classes_apart():
    generator = torch.Generator().manual_seed(0)
    shared = torch.randn(768, generator=generator)
    names = shared + 0.5 * torch.randn(100, 768, generator=generator)
    pictures = names + torch.randn(100, 768, generator=generator)
    encoded = SimpleNamespace(
        parts_of_speech=load_parts_of_speech(SHIPPED_STATISTICS),
        images=[SimpleNamespace(label=label) for label in range(100)],
        embeddings=torch.nn.functional.normalize(pictures),
        text_embeddings=torch.nn.functional.normalize(names),
    )
    accuracies = zero_shot(encoded, contrast=0.5)
    assert len(accuracies) == 3
    assert min(accuracies.values()) >= 0.98
