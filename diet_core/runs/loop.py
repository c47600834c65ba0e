"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.backbones.adapters import AdaptedTower
from diet_core.backbones.hardware import wait_for
from diet_core.errors import DietError
from diet_core.methods.protocol import Method, Objective
from diet_core.runs.record import Accuracy, Ending, Step
from diet_core.runs.schedule import Schedule
from diet_core.runs.settings import Settings, default_rate

BATCH_SIZE = 32
_WEIGHT_DECAY = 1e-5
_NOT_FINITE = (
    "The loss is no longer a finite number. Lower the learning rate or the λ weights, "
    "or set precision to float32."
)


@dataclass(frozen=True)
class _Look:
    """One batch, as the model saw it."""

    shots: Tensor  # [B], indices
    embeddings: Tensor  # [B, D], unit length
    objective: Objective


class Trainer:
    """Trains on the shots and the names alone. Evaluation happens outside, between its Steps."""

    def __init__(
        self,
        model: AdaptedTower,
        method: Method,
        shots: Sequence[Tensor],
        names: Tensor,
        settings: Settings,
        generator: torch.Generator,
    ) -> None:
        self.model, self.method, self.names = model, method, names
        self.settings, self.generator = settings, generator
        self.shots = model.stack(shots)
        self.optimiser = torch.optim.AdamW(model.trainable(), weight_decay=_WEIGHT_DECAY)
        self.schedule = Schedule(
            settings.learning_rate or default_rate(settings.depth),
            settings.epochs * math.ceil(len(shots) / BATCH_SIZE),
        )
        self.epoch = 0
        self.seconds = 0.0
        self._seen_as_concept = torch.ones(len(shots), dtype=torch.bool)

    def ending(self, should_stop: Callable[[], bool]) -> Ending | None:
        if self.schedule.at_rest:
            return "rest"
        if self.epoch == self.settings.epochs:
            return "epochs"
        return "stopped" if should_stop() else None

    def train_epoch(self) -> Step | None:
        """Train for an epoch, and describe the model as the epoch found it.

        None if the brake brought the run to rest before any update.
        """
        started, steps_before = time.perf_counter(), self.schedule.steps
        self.model.train()
        looks, rates = [], []
        for batch in self._batches():
            look = self._look(batch)
            looks.append(look)
            self._brake_if_forgotten(look)
            rates.append(self.schedule.rate)
            if not self.schedule.at_rest:
                self._update(look.objective.loss)
        if self.schedule.steps == steps_before:
            return None
        wait_for(self.names.device)
        self.seconds += time.perf_counter() - started
        self.epoch += 1
        return self._describe(self.epoch - 1, looks, rates[0])

    @torch.no_grad()
    def final_step(self) -> tuple[Step, Tensor]:
        """The model as it stands, without dropout, and the shots' unit embeddings."""
        self.model.eval()
        looks = [self._look(batch) for batch in torch.arange(len(self.shots)).split(BATCH_SIZE)]
        embeddings = torch.cat([look.embeddings for look in looks]).cpu()
        return self._describe(self.epoch, looks, 0.0), embeddings

    def _batches(self) -> Iterator[Tensor]:
        order = torch.randperm(len(self.shots), generator=self.generator)
        return (batch.sort().values for batch in order.split(BATCH_SIZE))

    def _look(self, batch: Tensor) -> _Look:
        with torch.set_grad_enabled(self.model.training and not self.schedule.at_rest):
            embeddings = self.model(self.shots[batch])
            if not embeddings.isfinite().all():
                raise DietError(_NOT_FINITE)
            objective = self.method.objective(embeddings)
        if not objective.loss.isfinite():
            raise DietError(_NOT_FINITE)
        return _Look(batch, F.normalize(embeddings.detach(), dim=-1), objective)

    def _brake_if_forgotten(self, look: _Look) -> None:
        predictions = (look.embeddings @ self.names.T).argmax(-1)
        self._seen_as_concept[look.shots] = predictions.cpu() == 0
        engaged = self.settings.brake and self.epoch > 0 and not self.schedule.at_rest
        if engaged and not self._seen_as_concept.any():
            self.schedule.brakes += 1

    def _update(self, loss: Tensor) -> None:
        self.optimiser.param_groups[0]["lr"] = self.schedule.rate
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.schedule.steps += 1

    def _describe(self, epoch: int, looks: list[_Look], rate: float) -> Step:
        in_shot_order = torch.cat([look.shots for look in looks]).argsort()

        def joined(part: Callable[[_Look], Tensor]) -> np.ndarray:
            return torch.cat([part(look).detach().cpu() for look in looks])[in_shot_order].numpy()

        def share(look: _Look) -> float:
            return len(look.shots) / len(self.shots)

        losses: dict[str, float] = {}
        for look in looks:
            for name, value in {**look.objective.terms, "total": look.objective.loss}.items():
                losses[name] = losses.get(name, 0.0) + value.item() * share(look)
        cosines = joined(lambda look: look.embeddings @ self.names.T)
        return Step(
            epoch=epoch,
            losses=losses,
            learning_rate=rate,
            brakes=self.schedule.brakes,
            accuracy=Accuracy(float((cosines.argmax(-1) == 0).mean()), None, None),
            shot_cosines=cosines,
            heldout_cosines=None,
            plan=joined(lambda look: look.objective.plan * share(look)),
            targets=joined(lambda look: look.objective.targets + 1),
            busemann=joined(lambda look: look.objective.busemann),
        )
