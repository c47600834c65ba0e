"""The lessons' claims and the explorer, checked against the recordings."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from diet_core.course import plane, site
from diet_core.course.answers import recorded_answer
from diet_core.course.facts import PlaneFacts
from diet_core.course.lessons import LESSONS, PLANE
from diet_core.course.recordings import EXPERIMENTS, live_settings, recorded_run
from diet_core.figures.run_view import run_view
from diet_core.io.link import Link
from diet_core.io.migration import LESSONS_BY_OLD_NUMBER


@pytest.mark.parametrize("lesson", LESSONS.values(), ids=lambda lesson: lesson.title)
def test_the_recordings_bear_the_explanation_out(lesson):
    facts = lesson.recorded()
    assert lesson.holds(facts)
    assert lesson.answer in lesson.options
    assert len(lesson.explain(facts)) == 2


@pytest.mark.parametrize("lesson", [lesson for lesson in LESSONS.values() if len(lesson.runs) > 1])
def test_other_results_would_contradict_it(lesson):
    facts = lesson.recorded()
    first, *rest = facts.values()
    assert not lesson.holds(dict(zip(facts, [*rest, first], strict=True)))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_recording_has_the_settings_that_a_live_run_would(name):
    live = live_settings(name)
    filled_in = {"template", "precision", "learning_rate"}
    recorded = recorded_run(name).settings
    assert recorded.flat() | dict.fromkeys(filled_in) == live.flat() | dict.fromkeys(filled_in)
    assert recorded.learning_rate == live.starting_rate


@pytest.mark.parametrize(("point", "angle"), [((0, 0), 0), ((0.95, 0), 3), ((-0.5, 0.5), 2.6)])
def test_from_anywhere_the_point_ends_at_its_prototype(point, angle):
    descent = plane.descend([point], angle)
    assert LESSONS["disk"].holds({PLANE: PlaneFacts(descent)})
    np.testing.assert_allclose(descent["free"][0][0], point, atol=1e-3)
    np.testing.assert_allclose(descent["free"][-1][0], [np.cos(angle), np.sin(angle)], atol=0.1)


@pytest.mark.parametrize("breed", site.EXPLORER_BREEDS)
def test_the_explorer_has_every_run_that_it_offers(breed):
    recorded = [run["choice"] for run in site.read_recording(breed)["runs"]]
    assert recorded == [dict(choice) for choice, _ in site.choices(breed)]


@pytest.mark.parametrize(
    ("method", "name"), [("DIET", "first-run"), ("Guarded", "guarded"), ("Mute", "mute")]
)
def test_the_explorers_views_are_those_that_the_page_draws_now(method, name):
    """If not, run scripts/record_explorer.py. Figures may differ by the machine's rounding."""

    def shape(node):
        if isinstance(node, dict):
            return {key: shape(child) for key, child in node.items() if key != "summary"}
        if isinstance(node, list | tuple):
            return shape(node[0]) if node else None
        return re.sub(r"\d+", "", node) if isinstance(node, str) else None

    runs = site.read_recording("pug")["runs"]
    view = next(run["view"] for run in runs if run["choice"]["Method"] == method)
    assert shape(view) == shape(run_view(replace(recorded_run(name), latent_map=None)))


def test_each_lesson_leads_to_the_next():
    links = [list(recorded_answer(name)["explanation"]["next"].values()) for name in LESSONS]
    assert links == [*([f"#lesson={name}"] for name in list(LESSONS)[1:]), []]


def test_an_older_link_opens_the_lesson_that_it_meant():
    meant = {"1": "matching", "2": "disk", "4": "first-run", "8": "ball", "ball": "ball"}
    assert {asked: Link.parse(f"#lesson={asked}").lesson for asked in meant} == meant
    assert sorted(LESSONS_BY_OLD_NUMBER.values()) == sorted(LESSONS)


@pytest.mark.parametrize(
    "term",
    [
        "shot",
        "epoch",
        "embedding",
        "cosine",
        "prototype",
        "target",
        "loss",
        "hyperbolic",
        "Poincaré",
        "Busemann",
        "probe",
        "tag",
        "index",
        "query",
        "brake",
        "seed",
        "ε",
        "λ",
        "adapter",
        "horocycle",
        "geodesic",
        "τ",
        "float32",
    ],
)
def test_no_lesson_uses_a_term_before_one_has_explained_it(term):
    explained_in_words = {"brake": "call the brake", "seed": "called the seed", "ε": "setting ε"}
    explained_in_words["λ"] = "called λ"
    for name, lesson in LESSONS.items():
        figures = json.dumps(recorded_answer(name), ensure_ascii=False)
        captions = re.findall(r'"(?:title|caption|text|label|explanation|lead)": "(.*?)"', figures)
        words = " ".join([lesson.introduction, lesson.equation, *lesson.explanation.split()])
        if re.search(rf"<i>[^<]*{term}|{explained_in_words.get(term, '$^')}", words):
            return
        assert not re.search(rf"\b{term}", " ".join([words, lesson.question, *captions]))


def test_two_lessons_give_one_run_the_same_figures():
    first = LESSONS["first-run"].recorded()["first-run"]
    rows = recorded_answer("audit")["cards"][0]["rows"]
    (of_diet,) = (row[1]["text"] for row in rows if "unharmed" in row[0])
    assert of_diet.endswith(f"{first.kept_before:.0%} → {first.kept:.0%}")
