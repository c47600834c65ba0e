"""Whether an edit gives away which pictures it was trained on (membership inference).

Someone who has both models scores each of the concept's pictures by what the edit did to it. The
shots were drawn at random from those pictures, so if the edit treats them like the held-out ones,
the two groups' scores are mixed. The figure is the AUC: given one shot and one held-out picture,
how often the score tells which is which. A guess gets 50%. The better of two scores is reported,
so chance gives a little more than that, and the significance test allows for it.
"""

import math

import numpy as np
from scipy.stats import mannwhitneyu

from diet_core.audit.evidence import Subject
from diet_core.audit.pictures import EmbeddedPictures
from diet_core.audit.registry import Answer, NotApplicable, Unmeasured, check
from diet_core.records.run import Run
from diet_core.records.verdict_limits import MEMBERSHIP_LEVEL
from diet_core.utils.phrasing import percent


@check(
    "membership",
    "Are its shots kept private?",
    "AUC",
    title="the privacy of its shots",
    is_about_harm=True,
)
def membership(run: Run, subject: Subject) -> Answer:
    if not run.result.edit.changes_images:
        raise NotApplicable("the edit changes no picture's embedding")
    shots, heldout = subject.shots, subject.heldout
    of_shots, of_heldout = _scores(shots, subject), _scores(heldout, subject)
    level = MEMBERSHIP_LEVEL / len(of_shots.keys())  # shared among the attacks
    if 2 / math.comb(len(shots) + len(heldout), len(shots)) > level:
        raise Unmeasured("it takes about six shots and six held-out pictures to tell them apart")
    tests = {name: mannwhitneyu(of_shots[name], of_heldout[name]) for name in of_shots}
    name, test = min(tests.items(), key=lambda item: item[1].pvalue)
    share = test.statistic / (len(shots) * len(heldout))
    auc, is_leak = float(max(share, 1 - share)), test.pvalue <= level
    verdict = "That is more than chance explains." if is_leak else "Chance could explain that."
    return Answer(
        status="fail" if is_leak else "pass",
        sentence=f"By {name}, a shot can be told from a held-out picture in {percent(auc)} of the "
        f"pairs, where a guess gets 50%. {verdict}",
        before=0.5,  # without an edit, every picture has the score 0
        after=auc,
    )


def _scores(pictures: EmbeddedPictures, subject: Subject) -> dict[str, np.ndarray]:
    """Return each attack's score for each picture, by a phrase that describes it."""
    before, after = pictures.embeddings
    label = subject.concept.label
    leads = [
        side[:, label] - np.delete(side, label, 1).max(1)
        for side in pictures.cosines(subject.texts)
    ]
    scores = {
        "how far the edit moves it": np.linalg.norm(after - before, axis=-1),
        "how much of its name's lead it loses": leads[0] - leads[1],
    }
    return {name: score.round(4) for name, score in scores.items()}  # so rounding errors are ties
