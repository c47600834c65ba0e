"""Guarded with a part taken away, or with scatter added against the probe."""

import torch
import torch.nn.functional as F

from diet_core.backbones.gated_units import Unit
from diet_core.methods.guarded import Guarded


class WithoutGate(Guarded):
    """Every picture gets the same push."""

    def gate(self, concept, own):
        gate, threshold = super().gate(concept, own)
        return 0 * gate, 0 * threshold - 1


class WithoutLikeness(Guarded):
    likeness = 0.0


class WithoutGuard(Guarded):
    """The push ignores the kept names."""

    def demands(self, concept):
        texts, wanted, weights = super().demands(concept)
        return texts, wanted, weights * (wanted != 0)


class WithoutWordings(Guarded):
    def demands(self, concept):
        return tuple(each[: len(self.brief.names)] for each in super().demands(concept))


class Scattered(Guarded):
    """One more unit for each shot sends the pictures like it toward that shot's own target."""

    scatter = 1.0  # in lengths of an embedding

    def units(self, concept, own):
        (main,) = super().units(concept, own)
        inputs = self.readout.mlp_norm(self.pooled[own])
        spread = inputs - inputs.mean(0)
        likeness = spread / (spread @ spread.T).diagonal()[:, None]
        gates = main.gate + 3 * likeness
        thresholds = main.threshold + 1 + 3 * likeness @ inputs.mean(0)
        kept = self.brief.kept_names
        targets = kept[self.diet(self.before[own]).transport.targets] - kept.mean(0)
        length = self.scatter * self.before[own].norm(dim=-1).mean()
        pushes = length * F.normalize(self.output_slopes(own, targets), dim=-1)
        return [main, *map(Unit, gates, thresholds, pushes)]

    def update(self, objective, optimiser):
        """The loss would train the scatter away, so it follows the main unit's strength."""
        super().update(objective, optimiser)
        with torch.no_grad():
            self.model.strengths.fill_(self.model.strengths[0, 0].item())

    def objective(self, embeddings, batch):
        main = torch.zeros_like(self.model.strengths).index_fill(0, torch.tensor([0]), 1)
        alone = torch.func.functional_call(
            self.model, {"strengths": self.model.strengths * main}, self.brief.shots[batch]
        )
        return super().objective(alone, batch)


class ScatteredFar(Scattered):
    scatter = 4.0


ABLATIONS = {
    "without the gate": WithoutGate,
    "without likeness in the gate": WithoutLikeness,
    "without the guard on kept names": WithoutGuard,
    "without other wordings": WithoutWordings,
    "with scatter of 1 length": Scattered,
    "with scatter of 4 lengths": ScatteredFar,
}
