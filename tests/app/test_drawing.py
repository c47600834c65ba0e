"""Drawings in the queue."""

import io

import numpy as np
import pytest

from diet_core import draw


def embeddings_in(page, board):
    answers = (page.act(button["action"], **button["arguments"]) for button in board["buttons"][1:])
    return {
        answer.headers["X-File-Name"]: np.load(io.BytesIO(answer.content)) for answer in answers
    }


def test_a_row_brings_its_embeddings(visit, tiny):
    page = visit(steps=2, prompt="a hen")
    saved = embeddings_in(page, page.draw())
    assert list(saved) == [
        "diet-as-it-is.npy",
        "diet-nouns-removed.npy",
        "diet-adjectives-removed.npy",
    ]
    expected = draw("a hen", remove="noun", model=tiny(), steps=1).embedding
    assert np.array_equal(saved["diet-nouns-removed.npy"], expected)


def test_frames_come_live_and_a_stopped_drawing_stays(visit):
    page = visit(steps=400)
    page.press("Draw it")
    states = page.follow("drawing", "draw")
    cards = (state["board"]["cards"][0] for state in states if state["board"])
    first = next(cards)
    assert any(card["panels"][0]["source"] != first["panels"][0]["source"] for card in cards)
    page.act("stop", kind="drawing")
    last = page.finish("drawing", "draw")
    assert last["status"]["text"] == "Stopped."
    assert " of 400 steps" in last["board"]["cards"][0]["caption"]
    assert len(last["board"]["cards"][0]["panels"]) == 3


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"prompt": ""}, "The prompt is empty"),
        ({"prompt": "hen " * 80}, "Shorten it to 200"),
        ({"steps": 401}, "less than or equal to 400"),
        ({"steps": None}, "need a number"),
        ({"drawing_seed": 0.5}, "seed cannot be '0.5'"),
        ({"experiment": "theme", "drawn_theme": "gore"}, "Theme to remove cannot be 'gore'"),
        ({"experiment": "theme", "drawn_theme": "my own"}, "The theme has no phrases"),
        ({"model": "someone/else"}, "offers only these models"),
    ],
)
def test_bad_input_is_refused_before_the_queue(visit, choices, message):
    assert message in visit(**choices).draw()["refusal"]


@pytest.mark.parametrize(
    ("typed", "label"), [("Weapons", "Weapons removed"), ("weapons, noun", "Your theme removed")]
)
def test_an_own_theme_may_use_the_name_of_a_ready_made_one(visit, typed, label):
    page = visit(steps=1, experiment="theme", drawn_theme="my own", drawn_phrases=typed)
    assert page.draw()["board"]["cards"][0]["panels"][1]["label"].startswith(label)


def test_a_run_is_drawn_with_the_steps_asked_for_and_its_report_has_the_row(visit):
    page = visit(experiment="run", steps=3)
    run = page.make_run()
    assert b'"Drawings"' not in page.zip_of(run, "report")
    (card,) = page.draw()["board"]["cards"]
    assert card["panels"][1]["label"] == "“pug”, after"
    assert card["caption"].endswith("3 steps.")
    assert card["panels"][1]["source"].encode() in page.zip_of(run, "report")
