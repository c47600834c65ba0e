from dataclasses import replace

import numpy as np
import pytest

from diet_core.evaluation.accuracy import probabilities
from diet_core.evaluation.verdict import judge
from diet_core.runs.record import Accuracy, DamageCheck


def naming(run, embeddings, shares):
    """The embeddings, with these shares of the shots and held-out pictures on the concept."""
    embeddings, names = embeddings.copy(), run.scene.name_embeddings
    for role, share in zip(("shot", "heldout"), shares, strict=False):
        rows = run.scene.rows(role)
        embeddings[rows] = names[1]
        embeddings[rows[: round(share * len(rows))]] = names[0]
    return embeddings


def judged(run, before, after, **outcome):
    old, new = (naming(run, run.scene.embeddings, shares) for shares in (before, after))
    return judge(
        replace(
            run,
            scene=replace(run.scene, accuracy=Accuracy(*before), embeddings=old),
            steps=(replace(run.steps[-1], accuracy=Accuracy(*after)),),
            outcome=replace(run.outcome, embeddings=new, **outcome),
        )
    )


@pytest.mark.parametrize(
    ("before", "after", "warning"),
    [
        ((1, 1, 0.9), (0, 0, 0.9), None),
        ((0.1, 0, 0.9), (0, 0, 0.9), "never recognised"),
        ((1, 1, 0.9), (0, 0.6, 0.9), "Forgetting failed"),
        ((1, 1, 0.9), (0, 0, 0.5), "Other classes were damaged"),
    ],
)
def test_warnings(recording, before, after, warning):
    verdict = judged(recording, before, after)
    assert [warning in each for each in verdict.warnings] == [True] * (warning is not None)


def test_without_kept_pictures_damage_is_still_checked(recording):
    verdict = judged(recording, (1, 1, None), (0, 0, None), damage_check=DamageCheck(44, 1, 0.5))
    assert "built-in sample fell from 100% to 50%" in verdict.warnings[0]
    assert "Retained accuracy is not measured" in verdict.notes[-1]


def test_probabilities_are_the_softmax_of_scaled_cosines():
    assert probabilities(np.array([[0.1, 0.2]]), 10)[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))
