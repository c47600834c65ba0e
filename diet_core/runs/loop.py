"""The one training loop."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.hardware import wait_for
from diet_core.errors import DietError
from diet_core.methods.protocol import BATCH_SIZE, Brief, Method, Objective
from diet_core.runs.record import Accuracy, Ending, Progress, Step
from diet_core.runs.schedule import Schedule

_NOT_FINITE = (
    "The loss is no longer a finite number. Lower the learning rate or the λ weights, "
    "or set precision to float32."
)


@dataclass(frozen=True)
class _Look:
    """One batch, as the model saw it."""

    shots: Tensor  # [B], indices
    cosines: Tensor  # [B, C + K]
    embeddings: Tensor  # [B, D], unit length
    objective: Objective


class Trainer:
    """Sees only what the method sees. Evaluation happens outside, between its Steps."""

    def __init__(self, method_class: type[Method], brief: Brief) -> None:
        started = time.perf_counter()
        self.brief, self.settings = brief, brief.settings
        self.method = method_class(brief)
        self.model = self.method.model
        self.optimiser = torch.optim.AdamW(
            self.model.trainable(), weight_decay=self.model.weight_decay, fused=True
        )
        steps = self.settings.epochs * math.ceil(len(brief.shots) / BATCH_SIZE)
        self.schedule = Schedule(self.settings.starting_rate or 0.0, steps)
        self.epoch = 0
        self.seconds = time.perf_counter() - started
        self._is_recognised = torch.ones(len(brief.shots), dtype=torch.bool)

    def ending(self, should_stop: Callable[[], bool]) -> Ending | None:
        if self.schedule.at_rest:
            return "rest"
        if self.epoch == self.settings.epochs:
            return "epochs"
        return "stopped" if should_stop() else None

    def train_epoch(self) -> Generator[Progress, None, Step | None]:
        """Train for an epoch, and describe the model as the epoch found it.

        None if the brake brought the run to rest before any update. It yields between batches,
        so that a server can let others have a turn.
        """
        started, steps_before = time.perf_counter(), self.schedule.steps
        self.model.train()
        looks, rates = list[_Look](), []
        for batch in self._batches():
            if looks:
                self.seconds += time.perf_counter() - started
                yield Progress("Training", self.epoch, self.settings.epochs)
                started = time.perf_counter()
            look = self._look(batch)
            looks.append(look)
            self._brake_if_forgotten(look)
            rates.append(self.schedule.rate)
            if not self.schedule.at_rest:
                self._update(look.objective)
        if self.schedule.steps == steps_before:
            return None
        wait_for(self.brief.names.device)
        self.seconds += time.perf_counter() - started
        self.epoch += 1
        return self._describe(self.epoch - 1, looks, rates[0])

    @torch.no_grad()
    def final_step(self) -> tuple[Step, np.ndarray]:
        """The model as it stands, without dropout, and the shots' unit embeddings."""
        self.model.eval()
        looks = list(map(self._look, torch.arange(len(self.brief.shots)).split(BATCH_SIZE)))
        embeddings = torch.cat([look.embeddings for look in looks]).cpu().numpy()
        return self._describe(self.epoch, looks, 0.0), embeddings

    def _batches(self) -> Iterator[Tensor]:
        order = torch.randperm(len(self.brief.shots), generator=self.brief.generator)
        return (batch.sort().values for batch in order.split(BATCH_SIZE))

    def _look(self, batch: Tensor) -> _Look:
        with torch.set_grad_enabled(self.model.training and not self.schedule.at_rest):
            embeddings = self.model(self.brief.shots[batch])
            if not embeddings.isfinite().all():
                raise DietError(_NOT_FINITE)
            objective = self.method.objective(embeddings, batch)
        if not objective.loss.isfinite():
            raise DietError(_NOT_FINITE)
        unit = F.normalize(embeddings.detach(), dim=-1)
        return _Look(batch, unit @ self.brief.names.T, unit, objective)

    def _brake_if_forgotten(self, look: _Look) -> None:
        is_right = look.cosines.argmax(-1) == self.brief.labels[look.shots]
        self._is_recognised[look.shots] = is_right.cpu()
        engaged = self.settings.brake and self.epoch > 0 and not self.schedule.at_rest
        if engaged and not self._is_recognised.any():
            self.schedule.brakes += 1

    def _update(self, objective: Objective) -> None:
        self.optimiser.param_groups[0]["lr"] = self.schedule.rate
        self.optimiser.zero_grad()
        self.method.update(objective, self.optimiser)
        self.schedule.steps += 1

    def _describe(self, epoch: int, looks: list[_Look], rate: float) -> Step:
        in_shot_order = torch.cat([look.shots for look in looks]).argsort()
        shares = [len(look.shots) / len(in_shot_order) for look in looks]

        def joined(parts: list[Tensor]) -> np.ndarray:
            return torch.cat(parts).detach().cpu()[in_shot_order].numpy()

        losses: dict[str, float] = {}
        for look, share in zip(looks, shares, strict=True):
            for name, value in {**look.objective.terms, "total": look.objective.loss}.items():
                losses[name] = losses.get(name, 0.0) + value.item() * share
        transport = {}
        if parts := [look.objective.transport for look in looks if look.objective.transport]:
            transport = {
                "plan": joined([each.plan * s for each, s in zip(parts, shares, strict=True)]),
                "targets": joined([each.targets + self.brief.concepts for each in parts]),
                "busemann": joined([each.busemann for each in parts]),
            }
        cosines = joined([look.cosines for look in looks])
        is_right = cosines.argmax(-1) == self.brief.labels.cpu().numpy()
        return Step(
            epoch=epoch,
            losses=losses,
            learning_rate=rate,
            brakes=self.schedule.brakes,
            accuracy=Accuracy(float(is_right.mean()), None, None),
            shot_cosines=cosines,
            **transport,
        )
