"""A run refuses a setting that its method does not read. Only programs may meet that refusal."""

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from app.serving.lab import Visitor
from diet_core.course.recordings import EXPERIMENTS, live_settings
from diet_core.methods import METHODS
from tests.app.conftest import PASSWORD

# Each is read by some methods only. The `visit` fixture also sets the epochs.
CHANGED_CONTROLS = {"lambda_rep": 3, "rank": 2, "learning_rate": "0.01", "also": "carlin"}


def choose_method(page, method):
    is_featured = METHODS[method].is_featured
    page.choose(
        **{"family": method} if is_featured else {"family": "other", "other_method": method}
    )


@pytest.mark.parametrize("method", list(METHODS))
def test_the_form_leaves_out_the_controls_of_other_methods(visit, method):
    page = visit(**CHANGED_CONTROLS)
    choose_method(page, method)
    assert page.estimate().startswith("Forgets “pug”.")  # the estimate would give the refusal


def test_a_link_with_unread_settings_runs_and_so_does_use_its_settings(visit):
    page, other = visit(), visit(**CHANGED_CONTROLS)
    link = "#v=3&pictures=breeds&concept=pug&method=null-space&per_class=1&epochs=3&lambda_rep=3"
    assert "filled in" in page.arrive(fragment=link)["text"]
    first = page.download(page.make_run())
    assert "filled in" in other.arrive(fragment=page.state()["run"]["link"]["fragment"])["text"]
    assert other.download(other.make_run()).settings.used() == first.settings.used()


@pytest.mark.parametrize("method", ["diet", "null-space"])
def test_compare_gives_each_method_only_what_it_reads(visit, method):
    page = visit(**CHANGED_CONTROLS, brakes="On for all", shots=2)
    choose_method(page, method)
    assert page.compare("null-space", "diet")["status"]["text"].startswith("Finished 2 runs")


def test_the_lessons_give_their_methods_only_what_they_read():
    for name in EXPERIMENTS:
        live_settings(name).require_all_read()


def test_the_endpoint_refuses_before_it_starts_a_run(address, monkeypatch):
    monkeypatch.delattr(Visitor, "start_run")
    client = Client(address, auth=("any", PASSWORD), verbose=False)
    for settings, name in [
        ({"also": "carlin"}, "also"),
        ({"method": "mute", "epochs": 2}, "epochs"),
    ]:
        with pytest.raises(AppError, match=f"does not read the setting {name}. Leave it out"):
            client.predict(settings=settings, api_name="/unlearn")
