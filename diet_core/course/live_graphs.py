"""The functions that a visitor's browser computes, put together from the modules that Python runs.

Each takes and returns named tensors, and live_files.py turns it into an ONNX graph. Only what
cannot be exported is stated again here: AdamW, Sinkhorn's loop, the resizing of a picture, and the
condition of the brake (see training/trainer.py). Tests compare a browser's results with Python's.

A picture's *features* are its tokens at the readout. They are stored and passed in 8 bits, as
`levels` [P, T, W] with a step size for each token, `steps` [P, T, 1].

Shapes: P pictures, N shots, K names, T tokens, W width, D dimensions, A numbers in the adapters.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.nn.functional as F
from onnxscript import FLOAT, script
from onnxscript import opset18 as op
from PIL import Image
from torch import Tensor, nn

from diet_core.geometry.disk import project
from diet_core.geometry.poincare import busemann
from diet_core.methods.diet import Diet, DietLoss
from diet_core.models.backbone import Backbone
from diet_core.models.edited_tower import EditedTower
from diet_core.models.encoder import Encoder, tokenize
from diet_core.models.int8 import MIDDLE_LEVEL, Int8Linear, Rounded, Rounding, round_rows
from diet_core.training.trainer import BRAKES_TO_REST, Trainer, scheduled_rate

Tensors = Mapping[str, Tensor]

# DIET's settings that are inputs of its graph. Its other settings are fixed when it is exported.
LOSS_INPUTS = ("lambda_hyp", "lambda_ot", "lambda_rep", "epsilon", "margin", "clip_radius")


@dataclass(frozen=True)
class Graph:
    """A function to export, with an example of its inputs."""

    function: Callable[[Tensors], Tensors]
    example: Tensors
    # For each input, the number of its first axes that may have any size.
    free_sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class FeatureRounding:
    """Stores features in 8 bits. The channels differ widely in size, so they are evened out."""

    mean: Tensor  # [W]
    spread: Tensor  # [W]

    @classmethod
    def fit(cls, features: Tensor) -> "FeatureRounding":
        return cls(features.mean((0, 1)), features.std((0, 1)))

    def round(self, features: Tensor) -> dict[str, Tensor]:
        levels, steps, _ = Rounding(is_centred=True)((features - self.mean) / self.spread)
        return {"levels": levels, "steps": steps}

    def restore(self, given: Tensors) -> Tensor:
        return (given["levels"].float() - MIDDLE_LEVEL) * given["steps"] * self.spread + self.mean


def step_graph(trainer: Trainer, rounding: FeatureRounding) -> Graph:
    """Return one epoch of the trainer's method on one batch: the loss, the brake and the update.

    The input `brake` is 1 if the brake is on, and `brakes` counts how often it has engaged.
    The output `edit` holds the adapters from before the update, with their scale applied.
    """
    model: Any = trainer.model.eval()
    scales = flat_adapters(model, lambda name, value: torch.full_like(value, _scale(model, name)))

    def step(given: Tensors) -> Tensors:
        adapters = given["adapters"].detach().requires_grad_()
        embeddings = _embed(model, adapters, rounding.restore(given))
        labels = torch.zeros_like(embeddings[:, 0], dtype=torch.long)
        method: Any = copy.copy(trainer.method)
        method.inputs = replace(trainer.inputs, text_embeddings=given["texts"], labels=labels)
        if isinstance(method, Diet):
            values = {name: given[name] for name in LOSS_INPUTS}
            config = method.loss.config.model_copy(update=values)
            method.loss = _ExportedLoss(given["prototypes"], config)
            method.targets = given.get("targets")
        objective = method.objective(embeddings, torch.arange(labels.shape[0]))
        (gradient,) = torch.autograd.grad(objective.loss, adapters)

        epoch, epochs = given["epoch"], given["epochs"]
        is_forgotten = (method.inputs.cosines(embeddings).argmax(-1) != labels).all()
        brakes = given["brakes"] + given["brake"] * (is_forgotten & (epoch > 0) & (epoch < epochs))
        rate = scheduled_rate(given["rate"], epoch / epochs, brakes, method.has_constant_rate)
        outputs = {
            **_adamw(trainer.optimizer.defaults, given, gradient, rate),
            **objective.terms,
            **(vars(objective.transport) if objective.transport else {}),
            "total": objective.loss,
            "brakes": brakes,
            "at_rest": brakes >= BRAKES_TO_REST,
            "edit": given["adapters"] * scales,
        }
        return {name: tensor.detach() for name, tensor in outputs.items()}

    inputs, adapters = trainer.inputs, flat_adapters(model)
    example = rounding.round(inputs.shots) | {"texts": inputs.text_embeddings}
    example |= {name: adapters.clone() for name in ("adapters", "first_moment", "second_moment")}
    numbers = ["epoch", "epochs", "rate", "brake", "brakes"]
    if isinstance(trainer.method, Diet):
        numbers += LOSS_INPUTS
        example["prototypes"] = inputs.retain_text_embeddings.clone()
        example |= {} if trainer.method.targets is None else {"targets": trainer.method.targets}
    example |= {name: torch.tensor(1.0) for name in numbers}
    lists = ("levels", "steps", "texts", "prototypes", "targets")
    return Graph(step, example, dict.fromkeys(lists, 1))


def measuring_graph(trainer: Trainer, rounding: FeatureRounding) -> Graph:
    """Return what the model with an `edit` makes of pictures, and their places on the disk."""
    inputs = trainer.inputs
    model = inputs.lora_tower(rank=trainer.settings.rank, alpha=trainer.settings.rank).eval()

    def measure(given: Tensors) -> Tensors:
        embeddings = F.normalize(_embed(model, given["edit"], rounding.restore(given)), dim=-1)
        cosines = embeddings @ given["texts"].T  # [P, K]
        logits = inputs.split_point.backbone.logit_scale * cosines
        return {
            "cosines": cosines,
            "probabilities": logits.softmax(-1),
            "seen": cosines.argmax(-1),
            "points": project(logits, given["angles"], given["reach"]),
            "busemann": busemann(given["radius"] * embeddings, given["texts"]),
        }

    example = rounding.round(inputs.shots) | {
        "edit": flat_adapters(model),
        "texts": inputs.text_embeddings,
        "angles": torch.zeros(len(inputs.text_embeddings)),
        "reach": torch.tensor(1.0),
        "radius": torch.tensor(0.5),
    }
    return Graph(measure, example, dict.fromkeys(("levels", "steps", "texts", "angles"), 1))


def pixels_graph(backbone: Backbone) -> Graph:
    """Return SigLIP's preprocessing. It resizes too, so that every browser does that alike."""
    black, white = (backbone.preprocess(Image.new("RGB", (32, 32), c)) for c in ("black", "white"))

    def preprocess(given: Tensors) -> Tensors:
        image = given["rgba"][None, ..., :3].permute(0, 3, 1, 2) / 255
        resized = F.interpolate(image, black.shape[1:], mode="bicubic", antialias=True)
        return {"pixels": black + resized.clamp(0, 1) * (white - black)}

    return Graph(preprocess, {"rgba": torch.zeros(50, 60, 4, dtype=torch.uint8)}, {"rgba": 2})


def vision_graph(backbone: Backbone, rounding: FeatureRounding, in_integers: bool) -> Graph:
    """Return the frozen blocks, from pixels to features.

    `in_integers` multiplies in 8 bits, which is fastest on a CPU. WebGPU needs floats.
    """
    tower = _ExportedEncoder(backbone, "int8").make_frozen_tower()
    if not in_integers:
        _remove_rounding(tower)

    def encode(given: Tensors) -> Tensors:
        tokens = tower.stem(given["pixels"])
        return rounding.round(tower.forward_blocks(tokens, 0, tower.readout_layer))

    return Graph(encode, {"pixels": 0 * backbone.preprocess(Image.new("RGB", (32, 32)))[None]})


def text_graph(backbone: Backbone) -> Graph:
    """Return the text tower, from one prompt's tokens to its unit embedding."""
    trunk = _ExportedEncoder(backbone, "int8").make_trunk()
    assert trunk

    def encode(given: Tensors) -> Tensors:
        return {"embedding": backbone.embed_text_features(trunk(given["ids"].long()))}

    return Graph(encode, {"ids": tokenize(backbone, ["a name"]).int()})


def flat_adapters(
    model: EditedTower, value_of: Callable[[str, Tensor], Tensor] = lambda _, value: value
) -> Tensor:
    """Return the trained parameters in one row [A], or else a function of each one."""
    return torch.cat([value_of(*item).detach().flatten() for item in _trained(model).items()])


def _trained(model: EditedTower) -> dict[str, Tensor]:
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


def _scale(model: Any, parameter: str) -> float:
    return model.scale if "lora_B" in parameter else 1.0


def _embed(model: EditedTower, adapters: Tensor, features: Tensor) -> Tensor:
    trained = _trained(model)
    parts = adapters.split([value.numel() for value in trained.values()])
    values = {name: part.view_as(trained[name]) for name, part in zip(trained, parts, strict=True)}
    return torch.func.functional_call(model, values, features)


def _adamw(options: Mapping[str, Any], given: Tensors, gradient: Tensor, rate: Tensor) -> Tensors:
    (beta1, beta2), t = options["betas"], given["epoch"] + 1
    first = beta1 * given["first_moment"] + (1 - beta1) * gradient
    second = beta2 * given["second_moment"] + (1 - beta2) * gradient.square()
    direction = first / (1 - beta1**t) / ((second / (1 - beta2**t)).sqrt() + options["eps"])
    adapters = given["adapters"] * (1 - rate * options["weight_decay"]) - rate * direction
    return {"adapters": adapters, "first_moment": first, "second_moment": second}


@torch.library.custom_op("diet::sinkhorn", mutates_args=())
def _sinkhorn(cost: Tensor, epsilon: Tensor) -> Tensor:
    """Stand for `onnx_sinkhorn` while a graph is traced."""
    return DietLoss.transport_plan(cost, float(epsilon))


_sinkhorn.register_fake(lambda cost, epsilon: torch.empty_like(cost))


@script(default_opset=op)
def onnx_sinkhorn(cost: FLOAT, epsilon: FLOAT) -> FLOAT:
    """Return the plan of geometry/transport.py, by rescaling its columns and rows in turn.

    It is in float32, since the runtime that can use WebGPU has no float64.
    """
    log_plan = -cost / epsilon
    log_shots = op.Log(op.Cast(op.Shape(cost, end=1), to=FLOAT.dtype))
    log_names = op.Log(op.Cast(op.Shape(cost, start=1), to=FLOAT.dtype))
    for _ in range(1000):
        excess = op.ReduceLogSumExp(log_plan, [0]) + log_names
        log_plan = log_plan - excess
        log_plan = log_plan - op.ReduceLogSumExp(log_plan, [1]) - log_shots
        has_converged = op.ReduceMax(op.Abs(excess), keepdims=0) < 1e-6
        if has_converged:
            break
    return op.Exp(log_plan)


class _ExportedLoss(DietLoss):
    transport_plan = staticmethod(lambda cost, epsilon: _sinkhorn(cost.detach(), epsilon))


class _ExportedInt8Linear(Int8Linear):
    """An 8-bit layer in ONNX's operators. Given tokens that are not rounded, it uses floats."""

    uses_onednn = False

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(weight, bias)
        self._weight = round_rows(weight)[0].T.to(torch.int8).contiguous()  # [I, O]

    def forward(self, tokens: Rounded | Tensor) -> Tensor:
        if isinstance(tokens, Rounded):
            return super().forward(tokens)
        return tokens @ (self._weight.float() * self._scales) + self._bias

    def multiply(self, levels: Tensor, offset: int) -> Tensor:
        factors = levels, self._weight, torch.tensor(offset, dtype=torch.uint8)
        shape = (*levels.shape[:-1], len(self._scales))
        sums = torch.onnx.ops.symbolic("MatMulInteger", factors, dtype=torch.int32, shape=shape)
        return sums.float() * self._scales


class _ExportedEncoder(Encoder):
    int8_layer = _ExportedInt8Linear


def _remove_rounding(tower: nn.Module) -> None:
    for name, layer in list(tower.named_modules()):
        if isinstance(layer, Rounding):
            tower.set_submodule(name, nn.Identity())
