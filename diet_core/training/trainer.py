"""The training loop that all methods share, and its learning-rate schedule.

A *shot* is one of the few pictures of a concept that a method trains on. The *brake* divides the
learning rate by 10 at each step at which the model recognises none of the shots any more.

Shapes: B shots in a batch, D dimensions.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.methods.base import BATCH_SIZE, Method, MethodInputs, Objective
from diet_core.models.edited_tower import EditedTower
from diet_core.models.hardware import synchronize
from diet_core.models.zero_shot import similarity
from diet_core.records.epoch_log import Accuracy, EpochLog
from diet_core.records.run import Ending
from diet_core.utils.concurrency import work_clock
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Progress

_FINAL_RATE = 2e-5
BRAKES_TO_REST = 3


def scheduled_rate(
    first_rate: Tensor, progress: Tensor, brakes: Tensor, is_constant: bool
) -> Tensor:
    """Return the learning rate after b brakes and t of T steps, where `progress` is t / T.

        η = (η_T + (η_0 − η_T) (1 + cos(π t / T)) / 2) / 10^b

    The final rate η_T is min(η_0, 2e-5), or η_0 if the rate is constant.
    """
    final_rate = first_rate if is_constant else first_rate.clamp_max(_FINAL_RATE)
    remaining = (1 + torch.cos(math.pi * progress)) / 2
    return (final_rate + (first_rate - final_rate) * remaining) / 10**brakes


@dataclass
class Schedule:
    """Cosine decay with the brake."""

    first_rate: float
    total_steps: int
    is_constant: bool = False
    steps: int = 0
    brakes: int = 0

    @property
    def rate(self) -> float:
        values = [self.first_rate, self.steps / self.total_steps, self.brakes]
        first_rate, progress, brakes = torch.tensor(values, dtype=torch.float64)
        return float(scheduled_rate(first_rate, progress, brakes, self.is_constant))

    @property
    def at_rest(self) -> bool:
        """Whether the brake has cut the rate to a thousandth, so that training may as well end."""
        return self.brakes >= BRAKES_TO_REST


@dataclass(frozen=True)
class _BatchOutput:
    """A forward pass on one batch of shots."""

    indices: Tensor  # [B]
    embeddings: Tensor  # [B, D], unit length
    objective: Objective


class Trainer:
    """Trains a method with AdamW. It never sees a test image: measuring.py evaluates those."""

    def __init__(self, inputs: MethodInputs, texts: np.ndarray | None = None) -> None:
        """Pass the `texts` to log accuracy with, if an earlier run has edited the text tower."""
        started = work_clock()
        self.inputs = inputs
        self.texts = inputs.text_embeddings.cpu().numpy() if texts is None else texts
        self.settings = inputs.settings
        self.method: Method = self.settings.method_spec.method_class(inputs)
        self.model = _require_model(self.method)
        self.optimizer = torch.optim.AdamW(
            self.model.trainable(), weight_decay=self.model.weight_decay, fused=True
        )
        steps = self.settings.epochs * math.ceil(len(inputs.shots) / BATCH_SIZE)
        rate = self.settings.starting_rate or 0.0
        self.schedule = Schedule(rate, steps, is_constant=self.method.has_constant_rate)
        self.epoch = 0
        self.seconds = work_clock() - started
        self._is_recognised = torch.ones(len(inputs.shots), dtype=torch.bool)

    @property
    def num_parameters(self) -> int:
        groups = self.optimizer.param_groups
        return sum(parameter.numel() for group in groups for parameter in group["params"])

    def ending(self, should_stop: Callable[[], bool]) -> Ending | None:
        """Return why training ends here, or None if it goes on."""
        if self.schedule.at_rest:
            return "rest"
        if self.epoch == self.settings.epochs:
            return "epochs"
        return "stopped" if should_stop() else None

    def train_epoch(self) -> Iterator[Progress | EpochLog]:
        """Train for an epoch, and yield a log of its forward passes.

        The log comes before the last update, so that a viewer need not wait for it. There is no
        log if the brake ends training before the epoch's first update. Progress is yielded
        between batches, so that a server's other jobs get a turn.
        """
        started = work_clock()
        steps_before = self.schedule.steps
        self.model.train()
        batches = self._shuffled_batches()
        outputs: list[_BatchOutput] = []
        rates = []
        for batch in batches:
            output = self._forward(batch)
            outputs.append(output)
            self._brake_if_forgotten(output)
            rates.append(self.schedule.rate)
            if self.schedule.at_rest and self.schedule.steps == steps_before:
                return
            self.seconds += work_clock() - started
            if len(outputs) < len(batches):
                yield Progress("Training", self.epoch, self.settings.epochs)
            else:
                yield self._log(self.epoch, outputs, rates[0])
            started = work_clock()
            if not self.schedule.at_rest:
                self._update(output.objective)
        synchronize(self.inputs.shots.device)
        self.seconds += work_clock() - started
        self.epoch += 1

    @torch.no_grad()
    def final_log(self) -> tuple[EpochLog, np.ndarray]:
        """Return the log of the model as it stands, without dropout, and the shots' embeddings."""
        self.model.eval()
        batches = torch.arange(len(self.inputs.shots)).split(BATCH_SIZE)
        outputs = [self._forward(batch) for batch in batches]
        embeddings = torch.cat([output.embeddings for output in outputs]).cpu().numpy()
        return self._log(self.epoch, outputs, 0.0), embeddings

    def _shuffled_batches(self) -> list[Tensor]:
        order = torch.randperm(len(self.inputs.shots), generator=self.inputs.generator)
        return [batch.sort().values for batch in order.split(BATCH_SIZE)]

    def _forward(self, batch: Tensor) -> _BatchOutput:
        with torch.set_grad_enabled(self.model.training and not self.schedule.at_rest):
            embeddings = self.model(self.inputs.shots[batch])
            _require_finite(embeddings)
            objective = self.method.objective(embeddings, batch)
            _require_objective(self.method, objective)
        return _BatchOutput(batch, F.normalize(embeddings.detach(), dim=-1), objective)

    def _brake_if_forgotten(self, output: _BatchOutput) -> None:
        cosines = output.embeddings @ self.inputs.text_embeddings.T
        is_correct = cosines.argmax(-1) == self.inputs.labels[output.indices]
        self._is_recognised[output.indices] = is_correct.cpu()
        may_brake = self.settings.brake and self.epoch > 0 and not self.schedule.at_rest
        if may_brake and not self._is_recognised.any():
            self.schedule.brakes += 1

    def _update(self, objective: Objective) -> None:
        if not self.settings.method_spec.is_built_in:
            self._adopt_parameters(objective.loss)
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate
        self.optimizer.zero_grad()
        self.method.update(objective, self.optimizer)
        self.schedule.steps += 1

    def _adopt_parameters(self, loss: Tensor) -> None:
        """Train a plug-in's own parameters too, wherever it keeps them.

        Those of a second tower or of its own optimiser are the plug-in's business.
        """
        known: set[Tensor] = set()
        for owner in (self.optimizer, *vars(self.method).values()):
            if isinstance(owner, torch.optim.Optimizer):
                known.update(*(group["params"] for group in owner.param_groups))
            elif isinstance(owner, EditedTower):
                known.update(owner.parameters())
        if new := [parameter for parameter in _parameters_of(loss) if parameter not in known]:
            self.optimizer.add_param_group({"params": new, "weight_decay": 0, "fused": False})

    def _log(self, epoch: int, outputs: list[_BatchOutput], rate: float) -> EpochLog:
        """Combine the batches into one log. Each counts by its share of the shots."""
        in_shot_order = torch.cat([output.indices for output in outputs]).argsort()
        shares = [len(output.indices) / len(in_shot_order) for output in outputs]

        def joined(parts: list[Tensor]) -> np.ndarray:
            return torch.cat(parts).detach().cpu()[in_shot_order].numpy()

        losses: dict[str, float] = {}
        objectives = [output.objective for output in outputs]
        for objective, share in zip(objectives, shares, strict=True):
            for name, term in {**objective.terms, "total": objective.loss}.items():
                losses[name] = losses.get(name, 0.0) + torch.as_tensor(term).item() * share

        cosines = similarity(joined([output.embeddings for output in outputs]), self.texts)
        is_correct = cosines.argmax(-1) == self.inputs.labels.cpu().numpy()
        log = EpochLog(
            epoch=epoch,
            losses=losses,
            learning_rate=rate,
            brakes=self.schedule.brakes,
            accuracy=Accuracy(float(is_correct.mean()), None, None),
            shot_cosines=cosines,
        )
        transports = [objective.transport for objective in objectives if objective.transport]
        if not transports:
            return log
        plans = [batch.plan * share for batch, share in zip(transports, shares, strict=True)]
        targets = [transport.targets + self.inputs.num_concepts for transport in transports]
        busemann = [transport.busemann for transport in transports]
        return replace(log, plan=joined(plans), targets=joined(targets), busemann=joined(busemann))


def _parameters_of(loss: Tensor) -> Iterator[Tensor]:
    """Yield the parameters that a loss depends on, by walking back through its graph."""
    pending, seen = [loss.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += (source for source, _ in node.next_functions)
            if isinstance(leaf := getattr(node, "variable", None), torch.nn.Parameter):
                yield leaf


def _require_model(method: Method) -> EditedTower:
    """Return the method's model, with a plain message if a plug-in did not set one."""
    model = getattr(method, "model", None)
    if not isinstance(model, EditedTower):
        raise DietError(
            f"{type(method).__name__}.__init__ has to set self.model, to inputs.lora_tower(…) or "
            "inputs.fine_tuned_tower()."
        )
    return model


def _require_objective(method: Method, objective: object) -> None:
    """Require an Objective whose terms are finite scalars and whose loss has a gradient."""
    source = f"{type(method).__name__}.objective"
    if not isinstance(objective, Objective) or not isinstance(objective.loss, Tensor):
        raise DietError(f"{source} has to return Objective(loss), with the loss as a tensor.")
    for name, term in {"loss": objective.loss, **objective.terms}.items():
        value = torch.as_tensor(term)
        if value.numel() != 1:
            raise DietError(
                f"{source} gave a “{name}” of shape {list(value.shape)}. It has to be one number, "
                "such as a mean."
            )
        _require_finite(value)
    steps_by_gradient = type(method).update is Method.update and torch.is_grad_enabled()
    if steps_by_gradient and not objective.loss.requires_grad:
        raise DietError(f"{source} gave a loss with no gradient. Compute it from `embeddings`.")


def _require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise DietError(
            "The loss is no longer a finite number. Lower the learning rate or the weights in the "
            "loss, or set precision to float32."
        )
