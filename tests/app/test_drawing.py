"""Drawings in the queue."""

import base64
import io
from functools import partial

import numpy as np
import pytest

from diet_core import draw
from diet_core.config.drawing import DrawingSettings


def embeddings_in(board):
    files = (file for file in board["files"].values() if file["name"].endswith(".npy"))
    return {file["name"]: np.load(io.BytesIO(base64.b64decode(file["content"]))) for file in files}


def test_a_row_brings_its_embeddings(visit, tiny):
    page = visit(steps=2, Prompt="a hen")
    saved = embeddings_in(page.finish(page.draw())["board"])
    assert list(saved) == [
        "diet-as-it-is.npy",
        "diet-nouns-removed.npy",
        "diet-adjectives-removed.npy",
    ]
    expected = draw("a hen", remove="noun", model=tiny(), steps=1).embedding
    assert np.array_equal(saved["diet-nouns-removed.npy"], expected)


def test_frames_come_live_and_a_stopped_drawing_stays(visit):
    page = visit(steps=400)
    answers = page.follow(job := page.draw()["job"])
    framed = (each["frame"][0]["panels"][0]["source"] for each in answers if "frame" in each)
    assert next(framed) != next(framed)
    page.call("stop", job=job)
    board = list(answers)[-1]["board"]
    assert board["message"].startswith("Stopped at step ")
    assert len(board["cards"][0]["panels"]) == 3


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"Prompt": ""}, "The prompt is empty"),
        ({"Prompt": "hen " * 80}, "Shorten it to 200"),
        ({"steps": 401}, "less than or equal to 400"),
        ({"drawing-seed": 0.5}, "seed cannot be '0.5'"),
        ({"experiment": "theme", "Theme to remove": "gore"}, "“gore” is not one of"),
        ({"experiment": "theme", "Theme to remove": "my own"}, "The theme has no phrases"),
        ({"model": "someone/else"}, "offers only these models"),
    ],
)
def test_bad_input_is_refused_before_the_queue(visit, choices, message):
    assert message in visit(**choices).draw()["error"]


def test_the_report_has_the_drawings_once_they_are_asked_for(visit, monkeypatch):
    monkeypatch.setattr("app.tabs.audit.DrawingSettings", partial(DrawingSettings, steps=2))
    page = visit()
    run = page.finish(page.unlearn())["run"]
    assert b'"Drawings"' not in page.zip_of(run, "report")
    (card,) = page.finish(started := page.draw_forgetting(run))["board"]["cards"]
    assert page.draw_forgetting(run) == started
    assert card["panels"][1]["label"] == "“pug”, after"
    assert card["panels"][1]["source"].encode() in page.zip_of(run, "report")
