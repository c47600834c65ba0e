"""Guarded with a part taken away, or with scatter added against the probe."""

import torch
import torch.nn.functional as F

from diet_core import Settings, register_method
from diet_core.methods.guarded import Guarded
from diet_core.models.gated_units import GatedUnit


class WithoutGate(Guarded):
    """Guarded with the same push for every image."""

    def gate(self, concept, mask):
        gate, threshold = super().gate(concept, mask)
        return 0 * gate, 0 * threshold - 1


class WithoutLikeness(Guarded):
    likeness = 0.0


class WithoutGuard(Guarded):
    """Guarded with a push that ignores the retain classes."""

    def regression_targets(self, concept):
        texts, wanted, weights = super().regression_targets(concept)
        return texts, wanted, weights * (wanted != 0)


class WithoutWordings(Guarded):
    def regression_targets(self, concept):
        return tuple(
            each[: len(self.inputs.text_embeddings)] for each in super().regression_targets(concept)
        )


class Scattered(Guarded):
    """Guarded with a unit for each shot, which sends images like it toward that shot's target."""

    scatter = 1.0  # in lengths of an embedding

    def units(self, concept, mask):
        (main,) = super().units(concept, mask)
        inputs = self.readout.mlp_norm(self.pooled[mask])
        spread = inputs - inputs.mean(0)
        likeness = spread / (spread @ spread.T).diagonal()[:, None]
        gates = main.gate + 3 * likeness
        thresholds = main.threshold + 1 + 3 * likeness @ inputs.mean(0)
        kept = self.inputs.retain_text_embeddings
        targets = kept[self.diet(self.before[mask]).transport.targets] - kept.mean(0)
        length = self.scatter * self.before[mask].norm(dim=-1).mean()
        pushes = length * F.normalize(self.output_jacobian(mask, targets), dim=-1)
        return [main, *map(GatedUnit, gates, thresholds, pushes)]

    def update(self, objective, optimizer):
        """Take a step, and tie the scatter to the main unit, or the loss would train it away."""
        super().update(objective, optimizer)
        with torch.no_grad():
            self.model.strengths.fill_(self.model.strengths[0, 0].item())

    def objective(self, embeddings, batch):
        main = torch.zeros_like(self.model.strengths).index_fill(0, torch.tensor([0]), 1)
        alone = torch.func.functional_call(
            self.model, {"strengths": self.model.strengths * main}, self.inputs.shots[batch]
        )
        return super().objective(alone, batch)


class ScatteredFar(Scattered):
    scatter = 4.0


def _registered(name, method_class):
    """Register a variant with Guarded's defaults, and return the settings that choose it."""
    guarded = Settings(method="guarded")
    register_method(name, learning_rate=guarded.default_rate, epochs=guarded.epochs)(method_class)
    return {"method": name}


ABLATIONS = {
    "without the gate": _registered("guarded-without-gate", WithoutGate),
    "without likeness in the gate": _registered("guarded-without-likeness", WithoutLikeness),
    "without the guard on kept names": _registered("guarded-without-guard", WithoutGuard),
    "without other wordings": _registered("guarded-without-wordings", WithoutWordings),
    "with scatter of 1 length": _registered("guarded-scatter-1", Scattered),
    "with scatter of 4 lengths": _registered("guarded-scatter-4", ScatteredFar),
}
