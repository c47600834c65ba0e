"""Whatever is sent, the answer is a refusal in words, and never an error of the server's."""

import inspect
import json
import random

import pytest

from app.server import build, launch
from app.serving.hosting import Hosting
from app.serving.lab import Lab
from benchmarks.load.page_client import PageClient, RefusedError

ODD = [None, "", "\x00", "\ud800", "x" * 5000, -1, 1e30, 0.5, True, [], [None], {}, {"a": 1}]
ODD_MODELS = ["a\x00b", "x" * 5000, "~nobody-at-all/m", "ViT-B-16/~nobody/m.pt", "./", "/**/*"]
ODD_MODELS += ["ViT-B-16/" + "x" * 500 + ".pt"]


@pytest.fixture(scope="module")
def server(tiny):
    from app.server import pages

    launch(demo := build(Lab(Hosting(models=(tiny(),)))))
    yield demo.local_url, pages[demo]
    demo.close()


def test_odd_bodies_ids_and_places_are_refused(server):
    page = PageClient(server[0])
    bodies = ["", "{", "[]", "3", '{"place": {"tab": "x"}, "action": 3}', '{"have": 3}']
    for path in ("state", "do"):
        for body in bodies:
            answer = page.http.post(f"/lab/{path}", content=body)
            assert (answer.status_code, bool(answer.json()["refusal"])) == (400, True)
    for visitor in ("", "a" * 33, "../" * 10):
        answer = page.http.post("/lab/state", json={}, headers={"X-Diet-Visitor": visitor})
        assert "32 hexadecimal digits" in answer.json()["refusal"]
    for slot in ("x/" + "a" * 32 + "/0", "run/a/0", "run/" + "a" * 32 + "/10000"):
        assert "malformed" in page.http.post(f"/lab/upload/{slot}").json()["refusal"]
    with pytest.raises(RefusedError, match="lessons are first-run"):
        page.state("learn", "99")


def test_every_action_refuses_odd_arguments(server):
    address, built = server
    page, draw = PageClient(address), random.Random(0)
    for name, action in built.actions.items():
        keys = [*list(inspect.signature(action).parameters)[1:], "visitor"]
        for _ in range(0 if name == "delete" else 25):
            usual = [*ODD, "recording", "recording", "run", "trial", "pictures", "concept"]
            given = {
                key: draw.choice(usual)
                for key in keys
                if draw.random() < 0.9 - (key == "visitor") * 0.8
            }
            answer = page.http.post(
                "/lab/do", content=json.dumps({"action": name, "arguments": given})
            )
            assert answer.status_code in (200, 400), (name, given)
    assert page.state()["run"]["phase"] == "recording"


def test_every_control_refuses_odd_values_in_words(server):
    address, built = server
    page, draw = PageClient(address), random.Random(1)
    usual = dict(page.values)
    for name in built.form:
        for value in draw.sample(ODD, 2):
            page.values = dict(usual)
            page.choose(**{name: value})
            try:
                assert page.estimate()
            except RefusedError as refusal:
                assert " cannot be " in str(refusal), (name, value)


@pytest.mark.parametrize("model", ODD_MODELS, ids=range(len(ODD_MODELS)))
def test_an_odd_model_name_is_explained(server, model):
    page = PageClient(server[0])
    page.choose(model=model)
    assert page.estimate()
    stage = page.unlearn()
    said = stage["refusal"] or stage["status"]["text"]
    assert "model" in said or "checkpoint" in said
    assert "unexpected" not in said


def test_a_saved_form_or_link_that_makes_no_sense_is_passed_over(server):
    page = PageClient(server[0])
    page.arrive(saved={"epochs": "many", "gone": 1, "source": "x", "shots": 5, "defaults_of": "?"})
    assert (page.value("epochs"), page.value("shots")) == (30, 5)
    for fragment in ("#tab=x", "#lesson=9", "#concept=%00", "#epochs=", "#method=x", "#v=x"):
        assert page.arrive(fragment=fragment).keys() & {"warning", "fragment"}
