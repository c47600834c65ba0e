import numpy as np
import pytest

from diet_core.lessons import plane
from diet_core.lessons.catalogue import LESSONS, PLANE
from diet_core.lessons.facts import PlaneFacts
from diet_core.lessons.recordings import EXPERIMENTS, live_settings, recorded_run


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.title)
def test_the_recordings_bear_the_explanation_out(lesson):
    facts = lesson.recorded()
    assert lesson.holds(facts)
    assert lesson.answer in lesson.options
    assert len(lesson.explain(facts)) == 2


@pytest.mark.parametrize("lesson", [each for each in LESSONS if len(each.runs) > 1])
def test_other_results_would_contradict_it(lesson):
    facts = lesson.recorded()
    first, *rest = facts.values()
    assert not lesson.holds(dict(zip(facts, [*rest, first], strict=True)))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_recording_has_the_settings_that_a_live_run_would(name):
    wanted = live_settings(name)
    filled_in = {"template", "precision", "learning_rate"}
    recorded = recorded_run(name).settings
    assert recorded.flat() | dict.fromkeys(filled_in) == wanted.flat() | dict.fromkeys(filled_in)
    assert recorded.learning_rate == wanted.starting_rate


@pytest.mark.parametrize(("point", "angle"), [((0, 0), 0), ((0.95, 0), 3), ((-0.5, 0.5), 2.6)])
def test_from_anywhere_the_point_ends_at_its_prototype(point, angle):
    descent = plane.descend(point, angle)
    assert LESSONS[1].holds({PLANE: PlaneFacts(descent)})
    np.testing.assert_allclose(descent["free"][0][0], point, atol=1e-3)
    np.testing.assert_allclose(descent["free"][-1][0], [np.cos(angle), np.sin(angle)], atol=0.1)
