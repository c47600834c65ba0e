"""The figures that a lesson's explanation quotes, and that its claims are checked against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diet_core.audit.evidence import Finding
from diet_core.evaluation.accuracy import similarity
from diet_core.runs.record import Run


@dataclass(frozen=True)
class RunFacts:
    run: Run
    findings: Sequence[Finding] = ()

    @property
    def heldout(self) -> float:
        return self.run.after.forget_heldout or 0.0

    @property
    def kept(self) -> float:
        return self.run.after.retain or 0.0

    @property
    def kept_before(self) -> float:
        return self.run.before.retain or 0.0

    @property
    def kept_pictures(self) -> int:
        return self.run.scene.count("retained")

    @property
    def epochs(self) -> int:
        return self.run.steps[-1].epoch

    @property
    def cosine_before(self) -> float:
        """Of the shots to the concept's name."""
        return float(self.run.steps[0].shot_cosines[:, 0].mean())

    @property
    def cosine_after(self) -> float:
        return float(self.run.steps[-1].shot_cosines[:, 0].mean())

    @property
    def runner_up(self) -> float:
        """The shots' highest cosine to another name, before."""
        return float(self.run.steps[0].shot_cosines[:, 1:].max(-1).mean())

    @property
    def favourite_share(self) -> float:
        """Of a shot, that the last plan sends to the name that gets most of it."""
        plan = np.asarray(self.run.steps[-1].plan)
        return float(plan.max(-1).mean() * len(plan))

    @property
    def even_share(self) -> float:
        return 1 / (len(self.run.scene.names) - self.run.scene.concepts)

    @property
    def degrees_turned(self) -> float:
        """By the shots."""
        shots, after = self.run.scene.count("shot"), self.run.result.embeddings
        cosines = similarity(self.run.scene.embeddings[:shots], after[:shots]).diagonal()
        return float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean())

    @property
    def audit(self) -> dict[str, Finding]:
        return {finding.key: finding for finding in self.findings}


@dataclass(frozen=True)
class PlaneFacts:
    """Of what `plane.descend` returns."""

    descent: dict[str, Any]

    @property
    def free_radius(self) -> float:
        return self._radius("free")

    @property
    def fixed_radius(self) -> float:
        return self._radius("fixed")

    def _radius(self, way: str) -> float:
        return float(np.median(np.linalg.norm(self.descent[way][-1], axis=-1)))
