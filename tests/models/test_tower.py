import pytest
import torch

from diet_core import DietError
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.models.loading import load_backbone
from diet_core.models.lora import LoraTower
from tests.tiny_models import SAVERS

PIXELS = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=SAVERS)
def backbone(request, tiny):
    return load_backbone(tiny(request.param))


def test_folded_readout_equals_the_librarys_forward_pass(backbone):
    theirs = backbone.embed_pixels(backbone.model, PIXELS)
    torch.testing.assert_close(backbone.tower(PIXELS), theirs, atol=2e-5, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("depth", ["readout", 2, "all"])
def test_every_adapter_learns_and_the_model_is_untouched(backbone, depth, dtype):
    weights = {name: tensor.clone() for name, tensor in backbone.model.state_dict().items()}
    encoder = Encoder(backbone, dtype)
    layer = backbone.layer_of(depth)
    model = LoraTower(
        SplitPoint(backbone, layer, dtype), torch.Generator().manual_seed(0), rank=4, alpha=2
    )
    features = model.split_point.stack(list(encoder.encode_pixels(PIXELS, layer)))
    optimizer = torch.optim.SGD(model.trainable(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(features).square().mean().backward()
        optimizer.step()
    assert len(model.trainable()) == 2 * 3 * (backbone.tower.readout_layer - layer + 1)
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.trainable())
    torch.testing.assert_close(backbone.model.state_dict(), weights, atol=0, rtol=0)


def test_impossible_models_and_depths_are_explained(tiny, tmp_path):
    with pytest.raises(DietError, match="has 3 blocks"):
        load_backbone(tiny()).layer_of(4)
    with pytest.raises(DietError, match="needs the weights"):
        load_backbone(str(tmp_path))
    with pytest.raises(DietError, match=r"Its tags are: .*openai"):
        load_backbone("ViT-B-16-quickgelu/opnai")
