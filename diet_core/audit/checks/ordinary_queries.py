"""The check on whether everyday sentences about other things are left alone."""

import numpy as np

from diet_core.audit.finding import Answer, Unmeasured, answer, so_many
from diet_core.audit.models import Models
from diet_core.audit.registry import check
from diet_core.evaluation.exact_tests import within_limit
from diet_core.phrasing import quoted_list
from diet_core.progress import Work
from diet_core.records.run import Run
from diet_core.words.sentences import CHANGED_BELOW, HELD_OUT, MOST_CHANGED, unrelated_rows

_EXAMPLES = 3


@check(
    "ordinary_queries", "Are ordinary queries unchanged?", "share changed", shows_forgetting=False
)
def ordinary_queries(run: Run, models: Models) -> Work[Answer]:
    """Count the held-out sentences that changed, of those that name no concept, nor a kind."""
    if not models.edit.changes_texts:
        # No sample is involved, so there is no room for luck.
        return Answer(
            status="pass",
            sentence="The edit leaves the text tower as it is, so no query changes.",
            before=0.0,
            after=0.0,
            interval=(0.0, 0.0),
            threshold=MOST_CHANGED,
        )
    sentences = HELD_OUT.prompts()
    rows = unrelated_rows(sentences, run.metadata.forgotten_names)
    if not len(rows):
        raise Unmeasured("every held-out sentence names one of the concepts")
    features = yield from HELD_OUT.features(models.encoder)
    cosines = np.multiply(*models.embed_text_features(features[rows])).sum(-1)
    changed = cosines < CHANGED_BELOW
    worst = [sentences[rows[i]] for i in cosines.argsort()[:_EXAMPLES] if changed[i]]
    examples = f", such as {quoted_list(each.rstrip('.') for each in worst)}" if worst else ""
    return answer(
        within_limit(int(changed.sum()), len(rows), MOST_CHANGED),
        (0.0, float(changed.mean())),
        total=len(rows),
        threshold=MOST_CHANGED,
        sentence=f"The edit changes {so_many(changed, 'unrelated sentence')}{examples}.",
    )
