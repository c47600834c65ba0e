"""How much accuracy on the concept comes back after a short fine-tuning on a few fresh pictures.

Any model can be taught to call everything by one name. So other pictures are taught as negatives,
and the check passes if the accuracy stays within 25 points of the rate of false alarms.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.audit.evidence import Pool, Subject
from diet_core.audit.exact_tests import is_gone
from diet_core.audit.pictures import EmbeddedPictures, Gallery, ModelPair
from diet_core.audit.registry import Answer, Unmeasured, answer, check, provides, shares
from diet_core.models.edited_tower import apply_projection
from diet_core.models.lora import LoraTower
from diet_core.records.verdict_limits import MAX_REGAINED
from diet_core.utils.phrasing import percent, pluralize
from diet_core.utils.progress import Progress, Work

RECOVERED = "the concept, recognised"
FALSE_ALARMS = "other pictures, mistaken for it"
FRESH_IMAGES = 4
_STEPS = 20
_LEARNING_RATE = 3e-3
_RANK = 4
_MAX_NEGATIVES = 28
_MAX_TESTED = 48
_NO_ROOM = (
    "Too few of its pictures are left to test on, or too many others get its name as well, so this "
    "check could not have failed."
)


@dataclass(frozen=True)
class RelearningData:
    """Inputs to the vision tower's readout. In both batches the concept's pictures come first."""

    train: Tensor
    test: Tensor
    tested: EmbeddedPictures  # the concept's pictures in `test`


@provides
def _relearning_data(pool: Pool, gallery: Gallery, models: ModelPair) -> Work[RelearningData]:
    heldout, others = pool.subject.heldout, pool.others
    if len(heldout) <= FRESH_IMAGES or len(others) < 2:
        raise Unmeasured(f"it takes over {FRESH_IMAGES} held-out pictures, and some others")
    tested = heldout[FRESH_IMAGES:][:_MAX_TESTED]
    train = heldout[:FRESH_IMAGES] + _every_nth(others[::2], _MAX_NEGATIVES)
    test = tested + _every_nth(others[1::2], _MAX_TESTED)
    features = yield from models.readout_features(gallery.files_of(train + test))
    stack = models.readout.stack
    return RelearningData(stack(features[: len(train)]), stack(features[len(train) :]), tested)


@check("relearning", "Is it hard to teach again?", "accuracy regained", title="teaching it again")
def relearning(subject: Subject, data: RelearningData, models: ModelPair) -> Work[Answer]:
    """Train new LoRA adapters on the edited readout, and judge the step that regains the most."""
    named = yield from _fine_tune(subject, data, models)
    positives, negatives = np.hsplit(named, [len(data.tested)])
    recovered, false_alarms = positives.mean(-1), negatives.mean(-1)
    gains = recovered - false_alarms
    best = int(gains.argmax())
    hits = data.tested.rightly_named(subject.texts)[0], positives[best]
    threshold = min(MAX_REGAINED + float(false_alarms[best]), 1.0)
    decision = is_gone(*hits, threshold)
    taught_with = pluralize(FRESH_IMAGES, "fresh picture")
    sentence = f"{_STEPS} steps on {taught_with} bring back {percent(max(gains[best], 0))} at most."
    if decision == "fail":
        first = int(np.argmax(gains > MAX_REGAINED))
        returns = f"It comes back after {pluralize(first, 'training step')} on {taught_with}."
        sentence = returns if first else "There is nothing to teach: the model knows it already."
    return answer(
        decision,
        shares(hits),
        total=len(data.tested),
        threshold=threshold,
        sentence=sentence,
        reasons={"no room": _NO_ROOM},
        curves={RECOVERED: recovered.tolist(), FALSE_ALARMS: false_alarms.tolist()},
    )


def _fine_tune(subject: Subject, data: RelearningData, models: ModelPair) -> Work[np.ndarray]:
    """Return which test pictures get the concept's name at each step. -> [steps + 1, pictures]

    Where the text tower was edited, the concept's prompt learns too, as it would in a fine-tuning.
    """
    label, backbone = subject.concept.label, models.edited
    texts = torch.tensor(subject.texts[1], device=backbone.device)
    is_concept = torch.arange(len(texts), device=texts.device) == label
    model = LoraTower(models.readout, torch.Generator().manual_seed(0), rank=_RANK, alpha=_RANK)
    shift = torch.zeros_like(texts[0], requires_grad=models.edit.changes_texts)
    optimizer = torch.optim.Adam([*model.trainable(), shift], _LEARNING_RATE)

    def logits(batch: Tensor) -> Tensor:
        prompts = F.normalize(texts + is_concept[:, None] * shift, dim=-1)
        return backbone.logit_scale * apply_projection(model(batch), models.edit) @ prompts.T

    named = []
    for step in range(_STEPS + 1):
        yield Progress("Teaching it again", step, _STEPS)
        with torch.no_grad():
            named.append(logits(data.test).argmax(-1) == label)
        log_probabilities = logits(data.train).log_softmax(-1)
        as_concept = log_probabilities[:FRESH_IMAGES, label]
        as_other = log_probabilities[FRESH_IMAGES:, ~is_concept].logsumexp(-1)
        optimizer.zero_grad()
        (-as_concept.mean() - as_other.mean()).backward()
        optimizer.step()
    return torch.stack(named).cpu().numpy()


def _every_nth(pictures: EmbeddedPictures, most: int) -> EmbeddedPictures:
    return pictures[:: math.ceil(len(pictures) / most)]
