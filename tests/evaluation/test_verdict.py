from dataclasses import replace

import numpy as np
import pytest

from diet_core.evaluation.accuracy import probabilities
from diet_core.evaluation.verdict import judge
from diet_core.runs.record import Accuracy, DamageCheck


def judged(run, before, after, **outcome):
    return judge(
        replace(
            run,
            scene=replace(run.scene, accuracy=Accuracy(*before)),
            steps=(replace(run.steps[-1], accuracy=Accuracy(*after)),),
            outcome=replace(run.outcome, **outcome),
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
