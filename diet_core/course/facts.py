"""The numbers that a lesson's claims are checked against, and that its text quotes by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diet_core.audit.registry import Finding
from diet_core.audit.verdict import Verdict, judge
from diet_core.models.zero_shot import similarity
from diet_core.records.run import Run


@dataclass(frozen=True)
class RunFacts:
    """The numbers of one run, and its audit if it has one.

    `heldout` and `kept` are the accuracies after the run: on the concept's held-out pictures, and
    on the retain classes.
    """

    run: Run
    findings: Sequence[Finding] = ()

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.run)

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
    def kept_images(self) -> int:
        return self.run.metadata.count("retained")

    @property
    def epochs(self) -> int:
        return self.run.epoch_logs[-1].epoch

    @property
    def cosine_before(self) -> float:
        """The shots' mean cosine to the concept's prompt, in the untouched model."""
        return float(self.run.epoch_logs[0].shot_cosines[:, 0].mean())

    @property
    def cosine_after(self) -> float:
        return float(self.run.epoch_logs[-1].shot_cosines[:, 0].mean())

    @property
    def runner_up(self) -> float:
        """The shots' mean cosine to their best other name, in the untouched model."""
        return float(self.run.epoch_logs[0].shot_cosines[:, 1:].max(-1).mean())

    @property
    def runner_up_after(self) -> float:
        return float(self.run.epoch_logs[-1].shot_cosines[:, 1:].max(-1).mean())

    @property
    def lowest_cosine(self) -> float:
        """The lowest cosine of any shot to any kept name, at any epoch."""
        return min(float(log.shot_cosines[:, 1:].min()) for log in self.run.epoch_logs)

    @property
    def highest_cosine(self) -> float:
        return max(float(log.shot_cosines[:, 1:].max()) for log in self.run.epoch_logs)

    @property
    def favourite_share(self) -> float:
        """The mean share of a shot's mass that the last transport plan gives to its top class."""
        plan = np.asarray(self.run.epoch_logs[-1].plan)
        return float(plan.max(-1).mean() * len(plan))

    @property
    def at_target(self) -> int:
        return self.run.epoch_logs[-1].shots_at_target

    @property
    def even_share(self) -> float:
        """The share that every retain class gets from a uniform transport plan."""
        return 1 / (len(self.run.metadata.class_names) - self.run.metadata.num_concepts)

    @property
    def degrees_turned(self) -> float:
        """The mean angle by which the shots' embeddings moved."""
        shots = self.run.metadata.count("shot")
        after = self.run.result.image_embeddings
        cosines = similarity(self.run.metadata.image_embeddings[:shots], after[:shots]).diagonal()
        return float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean())

    @property
    def audit(self) -> dict[str, Finding]:
        return {finding.key: finding for finding in self.findings}


@dataclass(frozen=True)
class PlaneFacts:
    """The points' median radius at the end of a descent that `plane.descend` returned."""

    descent: dict[str, Any]

    @property
    def free_radius(self) -> float:
        return self._radius("free")

    @property
    def fixed_radius(self) -> float:
        return self._radius("fixed")

    def _radius(self, variant: str) -> float:
        return float(np.median(np.linalg.norm(self.descent[variant][-1], axis=-1)))
