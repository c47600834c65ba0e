"""The fast routes through a model give what its own library gives, or nearly so in int8."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from diet_core import load_run, save_run, unlearn
from diet_core.models import fast_layers, hardware, int8
from diet_core.models.encoder import Encoder, tokenize
from diet_core.models.fast_layers import OneDnnLinear, has_onednn
from diet_core.models.hardware import choose_precision, portable_precision
from diet_core.models.loading import load_backbone
from diet_core.models.tower import Prefixes
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import drain
from tests.tiny_models import SAVERS

PIXELS = torch.randn(5, 3, 32, 32, generator=torch.Generator().manual_seed(0))
TEXTS = ["a photo of a saint bernard", "a", "two cats"]
needs_onednn = pytest.mark.skipif(not has_onednn(), reason="oneDNN is used only on x86")


@pytest.fixture(params=SAVERS)
def backbone(request, tiny):
    return load_backbone(tiny(request.param))


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-6), ("bfloat16", 2e-3), ("int8", 2e-3)]
)
@torch.no_grad()
def test_both_towers_give_the_librarys_embeddings(backbone, precision, error):
    encoder, model = Encoder(backbone, precision), backbone.model
    pictures = backbone.tower.readout(encoder.encode_pixels(PIXELS, backbone.tower.readout_layer))
    pairs = [(pictures, backbone.embed_pixels(model, PIXELS))]
    for texts in (encoder.encode_text(TEXTS), encoder.encode_words(TEXTS, "")):
        pairs.append((drain(texts), backbone.embed_tokens(model, tokenize(backbone, TEXTS))))
    errors = torch.cat([1 - F.cosine_similarity(*pair) for pair in pairs])
    assert errors.max() < error
    assert (errors.mean() > 1e-6) == (precision != "float32")


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize("options", [{}, {"is_centred": True}, {"follows_gelu": True}], ids=str)
def test_an_int8_product_is_that_of_the_rounded_numbers(options, is_native, monkeypatch):
    if not is_native:
        monkeypatch.setattr(int8, "has_onednn", lambda: False)
    generator = torch.Generator().manual_seed(0)
    sizes = torch.tensor([0, 1e-3, 1, 500])[:, None]  # no token's size may spoil another's result
    tokens = F.gelu(torch.randn(2, 4, 96, generator=generator) * sizes)
    weight = torch.randint(-63, 64, (10, 96), generator=generator).index_fill(
        1, torch.tensor(0), 63
    )
    layer = nn.Linear(96, 10).requires_grad_(False)
    layer.weight.copy_(weight)
    rounded = int8.Rounding(**options)(tokens.clone())
    values = rounded.step * (
        rounded.levels.float() - (128 if rounded.zero is None else rounded.zero)
    )
    assert ((values - tokens).abs() <= 0.501 * rounded.step).all()
    ours = int8.Int8Linear(layer.weight, layer.bias)(rounded)
    assert ((ours - layer(values)).abs() <= 0.25 * values.abs().sum(-1, keepdim=True) + 1e-4).all()


@needs_onednn
@pytest.mark.slow
def test_int8_does_not_overflow_on_a_processor_without_vnni():
    program = """
import torch
from diet_core.models import int8
tokens = int8.Rounding()(torch.ones(1, 16, 64))
product = int8.Int8Linear(torch.ones(64, 64), None)(tokens)
print(int8.is_fast_at_int8(torch.device("cpu")), round(float(product.min()), 3))"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.split() == ["False", "64.0"]


@needs_onednn
@pytest.mark.parametrize("shape", [(7, 6), (2, 7, 6)])
def test_onednn_gives_a_linear_layers_values_and_gradients(shape):
    layer, tokens = nn.Linear(6, 5), torch.randn(shape, requires_grad=True)
    results = []
    for module in (layer, OneDnnLinear(layer)):
        output = module(tokens).add_(1)
        gradients = torch.autograd.grad(output.square().sum(), (tokens, layer.weight, layer.bias))
        results.append((output, gradients))
    torch.testing.assert_close(*results)


@needs_onednn
@pytest.mark.parametrize("method", ["diet", "gs-lora", "salun"])
def test_training_is_the_same_with_either_makers_products(small_task, quick, method, monkeypatch):
    settings, runs = quick(method=method, depth="all"), []
    for prefers in (False, True):
        monkeypatch.setattr(fast_layers, "_prefers_onednn", lambda answer=prefers: answer)
        monkeypatch.setattr(load_backbone(settings.model), "_towers", {})
        runs.append(unlearn(small_task, settings).result.image_embeddings)
    np.testing.assert_allclose(*runs, atol=1e-3)


@pytest.mark.parametrize("depth", ["readout", 1])
def test_an_int8_run_starts_from_its_own_before_and_repeats(
    small_task, quick, depth, diet, tmp_path
):
    run = unlearn(small_task, quick(precision="int8", depth=depth))
    before = run.metadata.image_embeddings[:4] @ run.metadata.text_embeddings.T
    np.testing.assert_allclose(run.epoch_logs[0].shot_cosines, before, atol=1e-5)
    save_run(run, tmp_path / "first")
    assert diet("repeat", tmp_path / "first", "--out", tmp_path / "second")[0] == 0
    again = load_run(tmp_path / "second")
    assert again.settings.precision == "int8"
    assert np.array_equal(again.result.image_embeddings, run.result.image_embeddings)


@pytest.mark.parametrize(
    ("has_int8", "has_bfloat16", "by_depth", "for_other_models"),
    [
        (True, True, ["int8", "bfloat16", "bfloat16"], "bfloat16"),
        (True, False, ["int8", "int8", "float32"], "float32"),
        (False, False, ["float32"] * 3, "float32"),
    ],
)
def test_auto_takes_the_fastest_that_is_known_to_be_accurate(
    has_int8, has_bfloat16, by_depth, for_other_models, monkeypatch
):
    monkeypatch.setattr(hardware, "is_fast_at_int8", lambda _: has_int8)
    monkeypatch.setattr(hardware, "_is_fast_at_bfloat16", lambda _: has_bfloat16)
    cpu, depths = torch.device("cpu"), ("readout", 2, "all")
    assert [choose_precision("auto", cpu, DEFAULT_MODEL, depth) for depth in depths] == by_depth
    assert choose_precision("auto", cpu, "someone/their-clip") == for_other_models
    assert (portable_precision("int8"), portable_precision("bfloat16")) == (
        "int8",
        for_other_models,
    )


def test_deterministic_features_do_not_depend_on_their_batch(backbone, tmp_path, monkeypatch):
    texts = [f"{word} {number}" for word in ("a cat", "an owl", "x") for number in range(12)]
    features = []
    for name, batches in {"together": [texts], "apart": [[text] for text in texts]}.items():
        monkeypatch.setenv("DIET_CACHE", str(tmp_path / name))
        with hardware.deterministic(backbone.device):
            encoder = Encoder(backbone, "int8")
            features.append(torch.cat([drain(encoder.text_features(each)) for each in batches]))
    assert features[0].equal(features[1])


def test_a_causal_tower_computes_each_beginning_once_and_no_padding():
    token_ids = torch.tensor([[7, 1, 2, 9], [7, 1, 9, 0], [7, 3, 2, 9]])
    prefixes = Prefixes.of(token_ids, token_ids.argmax(-1))
    packed = prefixes.pack(token_ids[..., None].float())
    assert packed.flatten().tolist() == [7, 1, 2, 9, 9, 3, 2, 9]
    assert prefixes.unpack(packed)[..., 0].tolist() == [[7, 1, 2, 9], [7, 1, 9, 7], [7, 3, 2, 9]]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_pictures_that_share_the_cores_get_the_same_features(backbone, precision, monkeypatch):
    encoder, layer = Encoder(backbone, precision), backbone.tower.readout_layer
    together, threads, stem = encoder.encode_pixels(PIXELS, layer), set(), nn.Conv2d.forward

    def noting(*arguments):
        threads.add(
            (threading.current_thread() is threading.main_thread(), torch.get_num_threads())
        )
        return stem(*arguments)

    monkeypatch.setattr(nn.Conv2d, "forward", noting)
    for name in ("_TOKENS_AT_ONCE", "_INT8_TOKENS_AT_ONCE"):
        monkeypatch.setattr(f"diet_core.models.encoder.{name}", 50)  # which makes two groups
    with hardware.torch_threads(4):
        apart = encoder.encode_pixels(PIXELS, layer)
        assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == 4
    assert threads == {(False, 2)}
    assert F.cosine_similarity(apart, together, dim=-1).min() > 0.9999
