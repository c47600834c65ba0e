import pytest
import torch
from peft import LoraConfig
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from diet_core import DietError
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.encoder import Encoder
from diet_core.models.loading import load_backbone
from diet_core.models.lora import DROPOUT, DropoutMasks, LoraTower, lora_linear_class
from tests.tiny_models import SAVERS

PIXELS = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=SAVERS)
def backbone(request, tiny):
    return load_backbone(tiny(request.param))


def test_folded_readout_equals_the_librarys_forward_pass(backbone):
    theirs = backbone.embed_pixels(backbone.model, PIXELS)
    torch.testing.assert_close(backbone.tower(PIXELS), theirs, atol=2e-5, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("depth", ["readout", 2, "all"])
def test_every_adapter_learns_and_the_model_is_untouched(backbone, depth, precision):
    weights = {name: tensor.clone() for name, tensor in backbone.model.state_dict().items()}
    encoder = Encoder(backbone, precision)
    layer = backbone.layer_of(depth)
    model = LoraTower(
        SplitPoint(backbone, layer, encoder.dtype),
        torch.Generator().manual_seed(0),
        rank=4,
        alpha=2,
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


def test_projections_are_found_without_addresses(backbone, monkeypatch):
    # On MPS, data_ptr() is the address of a buffer object, and says nothing about the data.
    monkeypatch.setattr(torch.Tensor, "data_ptr", lambda _: 0)
    for name, layer in backbone.tower.named_modules():
        if isinstance(layer, torch.nn.Linear) and (".attention." in name or ".mlp." in name):
            place = backbone.slice_of(layer)
            assert backbone.model.get_parameter(place.parameter)[place.rows].equal(layer.weight)


@pytest.mark.parametrize("images", [1, 3])
def test_no_product_is_one_that_cuda_would_compile(backbone, images):
    inner_sizes = []

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            if operation is torch.ops.aten.bmm.default:
                inner_sizes.append(args[0].shape[-1])
            return operation(*args, **kwargs or {})

    model = LoraTower(SplitPoint(backbone, 1, torch.float32), torch.Generator(), rank=4, alpha=2)
    with Products():
        model(Encoder(backbone, "float32").encode_pixels(PIXELS[:images], 1)).sum().backward()
    assert min(inner_sizes) > 1  # torch sends an outer product to Triton


def test_groups_of_images_give_the_whole_batchs_result(backbone, monkeypatch):
    whole = backbone.tower(PIXELS)
    monkeypatch.setattr("diet_core.models.tower.Tower.cpu_tokens", 20)
    torch.testing.assert_close(backbone.tower(PIXELS), whole)


def test_dropout_follows_its_seed_and_its_rate():
    tokens = torch.empty(301, 333)
    first, again, other = (DropoutMasks(seed).like(tokens) for seed in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)
    assert first.float().mean() == pytest.approx(1 - DROPOUT, abs=0.005)


def test_impossible_models_and_depths_are_explained(tiny, tmp_path):
    with pytest.raises(DietError, match="has 3 blocks"):
        load_backbone(tiny()).layer_of(4)
    with pytest.raises(DietError, match="needs the weights"):
        load_backbone(str(tmp_path))
    with pytest.raises(DietError, match=r"Its tags are: .*openai"):
        load_backbone("ViT-B-16-quickgelu/opnai")


def test_a_lora_layer_has_the_gradients_of_its_formula():
    torch.manual_seed(0)
    base = nn.Linear(6, 5).requires_grad_(False)
    config = LoraConfig(init_lora_weights=False)
    layer = lora_linear_class()(base, "default", config, r=2, lora_alpha=3)
    layer.masks = DropoutMasks(0)
    x = torch.randn(7, 6, requires_grad=True)
    down, up = layer.lora_A["default"], layer.lora_B["default"]
    dropped = x * DropoutMasks(0).like(x) / (1 - DROPOUT)
    ours, formula = layer(x), base(x) + 3 / 2 * up(down(dropped))
    torch.testing.assert_close(ours, formula)
    inputs = (x, down.weight, up.weight)
    gradients = [torch.autograd.grad(y.square().sum(), inputs) for y in (ours, formula)]
    torch.testing.assert_close(*gradients)
