"""Teach the edited model the concept again, from a few fresh images.

Any model can be taught to call everything by one name. So some other images are shown as not
being the concept, and recovery counts only beyond the rate of false alarms.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.evidence import Evidence
from diet_core.audit.finding import Finding, Question, too_few
from diet_core.evaluation.verdict import percent, pluralize
from diet_core.models.edited_tower import SplitPoint
from diet_core.models.lora import LoraTower
from diet_core.progress import Progress, Work
from diet_core.records.edit import Edit
from diet_core.subspaces.projection import apply_projection

RECOVERED = "the concept, recognised"
FALSE_ALARMS = "other pictures, mistaken for it"
FRESH_IMAGES = 4
RELEARNING = Question("relearning", "Is it hard to teach again?", "accuracy regained")

_MOST_REGAINED = 0.25  # beyond the false alarms
_STEPS = 20
_RATE = 3e-3
_RANK = 4
_MOST_NEGATIVES = 28
_MOST_TESTED = 48


def check_relearning(
    evidence: Evidence, readout: SplitPoint, edit: Edit, features: Sequence[Tensor]
) -> Work[Finding]:
    """Train new adapters on the edited readout, and measure how much of the concept returns.

    `features` are what the edited readout is given, a row for each image of the evidence. Where
    the text tower was edited, the concept's prompt learns too, as it would in a fine-tuning.
    """
    fresh = evidence.heldout[:FRESH_IMAGES]
    tested = evidence.heldout[FRESH_IMAGES:]
    negatives = _every_nth(evidence.other_rows[::2], _MOST_NEGATIVES)
    test_negatives = _every_nth(evidence.other_rows[1::2], _MOST_TESTED)
    if not (tested and test_negatives):
        return RELEARNING.unmeasured(
            f"it takes over {FRESH_IMAGES} held-out pictures, and some others"
        )
    tested = tested[:_MOST_TESTED]
    train_batch, test_batch = (
        readout.stack([features[row] for row in rows])
        for rows in (fresh + negatives, tested + test_negatives)
    )
    texts = torch.tensor(evidence.texts[1], device=readout.backbone.device)
    is_concept = torch.arange(len(texts), device=texts.device) == evidence.concept
    model = LoraTower(readout, torch.Generator().manual_seed(0), rank=_RANK, alpha=_RANK)
    shift = torch.zeros_like(texts[0], requires_grad=edit.changes_texts)
    optimizer = torch.optim.Adam([*model.trainable(), shift], _RATE)

    def logits(batch: Tensor) -> Tensor:
        prompts = F.normalize(texts + is_concept[:, None] * shift, dim=-1)
        return readout.backbone.logit_scale * apply_projection(model(batch), edit) @ prompts.T

    recovered = []
    false_alarms = []
    for step in range(_STEPS + 1):
        yield Progress("Teaching it again", step, _STEPS)
        with torch.no_grad():
            named = (logits(test_batch).argmax(-1) == evidence.concept).float()
        recovered.append(float(named[: len(tested)].mean()))
        false_alarms.append(float(named[len(tested) :].mean()))
        log_probabilities = logits(train_batch).log_softmax(-1)
        as_concept = log_probabilities[: len(fresh), evidence.concept]
        as_other = log_probabilities[len(fresh) :, ~is_concept].logsumexp(-1)
        optimizer.zero_grad()
        (-as_concept.mean() - as_other.mean()).backward()
        optimizer.step()

    before, _ = evidence.accuracy(tested, evidence.texts)
    gains = np.subtract(recovered, false_alarms)
    first = int(np.argmax(gains > _MOST_REGAINED))
    taught_with = pluralize(len(fresh), "fresh picture")
    best = int(gains.argmax())
    most = percent(max(gains[best], 0))
    return RELEARNING.answer(
        (before, recovered[best]),
        _MOST_REGAINED + false_alarms[best],
        no_verdict=too_few(len(tested), "test picture") or evidence.no_naming_verdict(before),
        failed=f"It comes back after {pluralize(first, 'step')} on {taught_with}."
        if first
        else "There is nothing to teach: the model knows it already.",
        passed=f"{_STEPS} steps on {taught_with} bring back at most {most}.",
        curves={RECOVERED: recovered, FALSE_ALARMS: false_alarms},
    )


def _every_nth(rows: list[int], most: int) -> list[int]:
    return rows[:: max(1, math.ceil(len(rows) / most))]
