import pytest

from app.serving.hosting import Hosting
from diet_core import DietError
from diet_core.records.model_names import DEFAULT_MODEL


@pytest.fixture
def hosting(monkeypatch):
    def with_environment(**variables):
        monkeypatch.setattr("os.environ", variables)
        return Hosting.from_environment()

    return with_environment


@pytest.mark.parametrize(
    ("variables", "is_public"),
    [
        ({}, False),
        ({"GRADIO_SERVER_NAME": "127.0.0.1"}, False),
        ({"GRADIO_SERVER_NAME": "[::1]"}, False),
        ({"GRADIO_SERVER_NAME": "0.0.0.0"}, True),
        ({"GRADIO_SERVER_NAME": "lab.example"}, True),
        ({"GRADIO_SHARE": "True"}, True),
        ({"SPACE_ID": "me/lab"}, True),
        ({"DIET_PUBLIC": "1"}, True),
        ({"DIET_PUBLIC": "0", "GRADIO_SERVER_NAME": "0.0.0.0"}, False),
    ],
)
def test_a_server_that_others_can_reach_is_public(hosting, variables, is_public):
    assert hosting(**variables).is_public == is_public


def test_only_a_private_server_takes_any_model(hosting):
    assert hosting().settings({"model": "./mine"}).model == "./mine"
    assert hosting(DIET_PUBLIC="1").models == (DEFAULT_MODEL,)
    public = hosting(DIET_PUBLIC="1", DIET_MODELS="a/one, b/two")
    assert [public.settings(given).model for given in ({}, {"model": "b/two"})] == [
        "a/one",
        "b/two",
    ]
    with pytest.raises(DietError, match="offers only"):
        public.settings({"model": "./mine"})


def test_a_runs_absolute_path_is_the_offered_folder(hosting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = hosting(DIET_PUBLIC="1", DIET_MODELS="./")
    assert public.settings({"model": str(tmp_path.resolve())}).model == str(tmp_path.resolve())


def test_a_mistyped_switch_is_not_taken_for_private(hosting):
    with pytest.raises(DietError, match="1 or 0"):
        hosting(DIET_PUBLIC="ture")
