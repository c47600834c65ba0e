"""The image prior and the views, with no trained model."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from diet_core.drawing.canvas import LARGE_PATCHES, SIDE, SMALL_PATCHES, Canvas, ViewEmbedder
from diet_core.drawing.inversion import Inversion, Target, colours_of_things
from diet_core.models.loading import load_backbone
from tests.tiny_models import SAVERS


@pytest.mark.parametrize("preset", [LARGE_PATCHES, SMALL_PATCHES])
def test_white_noise_as_a_gradient_gives_the_statistics_of_a_photo(preset):
    generator = torch.Generator().manual_seed(0)
    canvas = Canvas(preset)
    for _ in range(10):
        canvas.ascend(torch.randn(3, SIDE, SIDE, generator=generator), 1)
    image = canvas.rgb()
    assert image.std() > 0.05
    assert image.diff(dim=2).std() < 0.3 * image.std()  # in the noise it is 1.4
    assert image.flatten(1).corrcoef().min() > 0.5


def test_a_constant_gradient_never_saturates_and_a_zero_one_leaves_grey():
    pushed, untouched = Canvas(LARGE_PATCHES), Canvas(LARGE_PATCHES)
    for _ in range(40):
        pushed.ascend(torch.ones(3, SIDE, SIDE), 1)
    untouched.ascend(torch.zeros(3, SIDE, SIDE), 1)
    assert 0.8 < pushed.rgb().mean() < 0.99
    assert torch.equal(untouched.rgb(), torch.full((3, SIDE, SIDE), 0.5))


@pytest.mark.parametrize("family", SAVERS)
def test_the_embedder_agrees_with_the_library_and_drawing_approaches_the_target(tiny, family):
    backbone = load_backbone(tiny(family))
    embedder = ViewEmbedder(backbone, torch.float32)
    side = backbone.preprocess(Image.new("RGB", (8, 8))).shape[-1]
    shades = [Image.radial_gradient("L"), Image.linear_gradient("L"), Image.new("L", (256, 256))]
    picture = Image.merge("RGB", shades).resize((side, side))
    library_embedding = backbone.embed_pixels(backbone.model, backbone.preprocess(picture)[None])
    target = embedder.embed_drawing(np.array(picture))
    torch.testing.assert_close(target, F.normalize(library_embedding)[0], atol=1e-4, rtol=0)

    inversion = Inversion(Target("", target, embedder, ""), torch.zeros_like(target), seed=0)
    blank = embedder.embed_drawing(inversion.panel().pixels)
    for _ in range(10):
        inversion.step(1)
    assert embedder.embed_drawing(inversion.panel().pixels) @ target > blank @ target


@pytest.mark.parametrize(
    ("prompt", "colours"),
    [
        ("A black cat", ["black"]),
        ("two black gorillas by a white house", ["black", "white"]),
        ("a brown labrador retriever", ["brown"]),
        ("a black doctor", []),
        ("a black dancer", []),
        ("a black woman with a black cat", []),
        ("a red teapot", []),
        ("black", []),
    ],
)
def test_only_a_things_colour_is_kept_from_being_a_persons(prompt, colours):
    assert colours_of_things(prompt) == colours
