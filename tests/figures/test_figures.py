import json
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest

from diet_core import Task, unlearn
from diet_core.figures.comparison import ListedRun, comparison_cards
from diet_core.figures.curves import loss_figure
from diet_core.figures.heatmaps import similarity_figure
from diet_core.figures.run_view import run_view
from diet_core.figures.style import label
from diet_core.figures.trade_off import trade_off_figure
from tests.recordings import recorded_run


@pytest.fixture(params=["recorded", "under way", "one of each", "200 names", "deep"])
def run(request, recording, birds, quick):
    return {
        "recorded": lambda: recording,
        "under way": lambda: replace(
            recording, epoch_logs=recording.epoch_logs[:1], result_if_finished=None, latent_map=None
        ),
        "one of each": lambda: unlearn(Task.from_pictures(birds[0], "bird", "flag"), quick()),
        "200 names": lambda: unlearn(Task.built_in("bird", map(str, range(200))), quick()),
        "deep": lambda: unlearn(Task.built_in(), quick(depth=1, epochs=12)),
    }[request.param]()


def test_every_figure_is_valid_and_captioned(run):
    view = json.loads(json.dumps(run_view(run), allow_nan=False))
    cards = sum(view["sections"].values(), view["side"])
    choices = [choice for card in cards for choice in card.get("choices", [])]
    assert len(choices) >= 7
    assert "shot" in [group["role"] for group in view["main"]["scene"]["groups"]]
    for choice in choices:
        assert go.Figure(choice["figure"]).data
        assert choice["caption"]


def test_heatmaps_show_the_runs_cosines_on_one_scale(recording):
    before, after = similarity_figure(recording, "Cosine")["data"]
    names = recording.metadata.text_embeddings
    np.testing.assert_allclose(
        before["z"][:5], recording.metadata.image_embeddings[:5] @ names.T, atol=6e-4
    )
    np.testing.assert_allclose(after["z"][:5], recording.epoch_logs[-1].shot_cosines[:5], atol=6e-4)
    assert before["coloraxis"] == after["coloraxis"]
    (change,) = similarity_figure(recording, "Change")["data"]
    np.testing.assert_allclose(change["z"], np.subtract(after["z"], before["z"]), atol=2e-3)


def test_the_brake_is_marked_where_the_shots_were_first_forgotten(recording):
    forgotten = next(step.epoch for step in recording.epoch_logs if step.accuracy.forget_shots == 0)
    assert {shape["x0"] for shape in loss_figure(recording)["layout"]["shapes"]} == {forgotten}


def test_labels_are_text():
    assert label("<b>&") == "&lt;b&gt;&amp;"


def test_no_two_of_a_visitors_runs_share_a_mark():
    figure = trade_off_figure({str(run): [(0, 1)] for run in range(32)}, retaining=["3", "19"])
    marks = [trace["marker"] for trace in figure["data"] if "marker" in trace]
    assert len({(mark["color"], mark["symbol"]) for mark in marks}) == 32


def test_a_mark_is_not_hidden_by_a_later_one_at_the_same_point():
    ends = {"a": [(0, 1)], "b": [(0, 0.9)], "c": [(0, 1)], "d": [(0, 1)]}
    traces = trade_off_figure(ends, retaining=[])["data"]
    a, b, c, d = (trace["marker"]["size"] for trace in traces if "marker" in trace)
    assert a > c > d == b


def test_the_ranking_puts_forgetting_with_least_damage_first():
    names = ["ascent", "one-shot", "guarded", "first-run"]
    ranking, _ = comparison_cards([ListedRun(n, n, recorded_run(n)) for n in names])
    assert [row[0] for row in ranking["rows"]] == ["guarded", "first-run", "one-shot", "ascent"]
    verdicts = ["✓ Name gone", "✓ Name gone", "✗ Name not gone", "✗ Did damage"]
    assert [row[1]["text"] for row in ranking["rows"]] == verdicts
    assert [row[-2] for row in ranking["rows"][:3]] == [""] * 3  # no setting was changed
    assert ranking["answer"].startswith("No run won: the scores of “guarded” and “first-run”")


def test_the_predictions_show_every_concept(quick):
    run = unlearn(Task.built_in(["bird", "flag", "house"], "fruit"), quick(shots=10, epochs=1))
    (card,) = run_view(run)["sections"]["Predictions"]
    for strip in card["strips"][:2]:
        assert {run.metadata.images[tile["image"]].label for tile in strip["tiles"]} == {0, 1, 2}
