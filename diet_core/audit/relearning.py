"""Teach the edited model the concept again, from a few fresh pictures.

Any model can be taught to call everything by one name. So some other pictures are shown as not
being the concept, and recovery counts only beyond the rate of false alarms.
"""

from collections.abc import Generator, Sequence

import numpy as np
import torch
from torch import Tensor

from diet_core.audit.evidence import Evidence, Finding, decide, too_few
from diet_core.backbones.adapters import QKV, AdaptedTower
from diet_core.backbones.editing import Cut, projected
from diet_core.evaluation.verdict import RECOGNISED, counted, percent
from diet_core.runs.record import Edit, Progress

RECOVERED = "the concept, recognised"
FALSE_ALARMS = "other pictures, mistaken for it"
FRESH_PICTURES = 4

_QUESTION = "Is it hard to teach again?"
_STEPS = 20
_RATE = 3e-3
_RANK = 4
_MOST_CONTRASTS = 28
_MOST_WATCHED = 48


def relearning(
    evidence: Evidence, readout: Cut, edit: Edit, features: Sequence[Tensor]
) -> Generator[Progress, None, Finding]:
    """`features` are what the edited readout is given, a row for each picture of the evidence."""
    fresh, tested = evidence.heldout[:FRESH_PICTURES], evidence.heldout[FRESH_PICTURES:]
    contrasts = _spread(evidence.others[::2], _MOST_CONTRASTS)
    watched = _spread(evidence.others[1::2], _MOST_WATCHED)
    if not (tested and watched):
        return unmeasured(f"it takes over {FRESH_PICTURES} held-out pictures, and some others")
    tested = tested[:_MOST_WATCHED]
    lesson, exam = (
        readout.stack([features[row] for row in rows])
        for rows in (fresh + contrasts, tested + watched)
    )
    names = torch.tensor(evidence.name_embeddings, device=readout.backbone.device)
    is_concept = torch.arange(len(names), device=names.device) == evidence.concept
    model = AdaptedTower(readout, QKV, _RANK, 1.0, torch.Generator().manual_seed(0))
    optimiser = torch.optim.Adam(model.trainable(), _RATE)

    def logits(batch: Tensor) -> Tensor:
        return readout.backbone.logit_scale * projected(model(batch), edit) @ names.T

    recovered, false_alarms = [], []
    for step in range(_STEPS + 1):
        yield Progress("Teaching it again", step, _STEPS)
        with torch.no_grad():
            named = (logits(exam).argmax(-1) == evidence.concept).float()
        recovered.append(float(named[: len(tested)].mean()))
        false_alarms.append(float(named[len(tested) :].mean()))
        chances = logits(lesson).log_softmax(-1)
        yes = chances[: len(fresh), evidence.concept]
        no = chances[len(fresh) :, ~is_concept].logsumexp(-1)
        optimiser.zero_grad()
        (-yes.mean() - no.mean()).backward()
        optimiser.step()

    guesses = (evidence.before[tested] @ evidence.name_embeddings.T).argmax(-1)
    before = float((guesses == evidence.concept).mean())
    gains = np.subtract(recovered, false_alarms)
    first, lessons = int(np.argmax(gains >= RECOGNISED)), counted(len(fresh), "fresh picture")
    verdict = decide(
        too_few(len(tested), "test picture") or evidence.doubt_about_naming(before),
        gains.max() >= RECOGNISED,
        f"It comes back after {counted(first, 'step')} on {lessons}."
        if first
        else "There is nothing to teach: the model knows it already.",
        f"{_STEPS} steps on {lessons} bring back at most {percent(max(gains.max(), 0))}.",
    )
    curves = {RECOVERED: recovered, FALSE_ALARMS: false_alarms}
    after = recovered[int(gains.argmax())]
    return Finding(
        "relearning", _QUESTION, "accuracy regained", before, after, *verdict, curves=curves
    )


def unmeasured(reason: str) -> Finding:
    sentence = f"Not measured: {reason}."
    return Finding("relearning", _QUESTION, "accuracy regained", None, None, "unsure", sentence)


def _spread(rows: list[int], most: int) -> list[int]:
    return rows[:: max(1, -(-len(rows) // most))]
