from unittest.mock import create_autospec

import httpx
import huggingface_hub
import pytest
from huggingface_hub.errors import HfHubHTTPError
from packaging.requirements import Requirement

from diet_core.cli import main


@pytest.fixture
def hub(monkeypatch):
    """A mock Hub for a free account. It checks each call against the real client's signature."""

    def create_repo(*_, space_hardware="cpu-basic", **__):
        if space_hardware != "zero-a10g":
            response = httpx.Response(402, request=httpx.Request("POST", "http://hub"))
            raise HfHubHTTPError("402", response=response, server_message="Payment required")

    client = create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", client)
    monkeypatch.setattr(huggingface_hub, "get_token", lambda: "token")
    client.return_value.repo_exists.return_value = False
    client.return_value.create_repo.side_effect = create_repo
    client.return_value.endpoint = "http://hub"
    return client.return_value


def test_a_dry_run_assembles_the_space_and_uploads_nothing(hub, tmp_path, capsys):
    assert main(["space", "me/lab", "--dry-run", "--out", str(tmp_path)]) == 0
    assert (hub.mock_calls, "nothing was uploaded" in capsys.readouterr().out) == ([], True)
    card = huggingface_hub.SpaceCard.load(tmp_path / "README.md").data
    assert (card.sdk, card.python_version) == ("gradio", "3.12")
    assert (tmp_path / card.app_file).is_file()
    assert not list(tmp_path.rglob("*.pyc"))
    lines = (tmp_path / "requirements.txt").read_text("utf-8").splitlines()
    needs = [Requirement(line) for line in lines if not line.startswith("#")]
    assert all(need.specifier.contains(card.sdk_version) for need in needs if need.name == "gradio")
    torch = [need.specifier for need in needs if need.name == "torch"]
    assert [all(version in spec for spec in torch) for version in ("2.11.0", "2.12.0")] == [1, 0]


def test_the_password_is_set_before_the_files_arrive(hub, monkeypatch, capsys):
    monkeypatch.setenv("DIET_PASSWORD", "sesame")
    assert main(["space", "me/lab", "--hardware", "zero-a10g"]) == 0
    assert [call[0] for call in hub.method_calls][1:] == [
        "create_repo",
        "add_space_secret",
        "upload_folder",
    ]
    assert "sesame" not in capsys.readouterr().out


def test_a_free_account_gets_a_space_or_is_told_how(hub, diet):
    assert diet("space", "me/lab") == (0, "")
    assert "can use --hardware zero-a10g" in diet("space", "me/lab", "--hardware", "cpu-basic")[1]
    hub.upload_folder.assert_called_once()


def test_an_update_can_change_the_hardware_and_make_the_space_private(hub):
    hub.repo_exists.return_value = True
    assert main(["space", "me/lab", "--update", "--private", "--hardware", "t4-small"]) == 0
    hub.request_space_hardware.assert_called_once_with("me/lab", "t4-small")
    hub.update_repo_settings.assert_called_once_with("me/lab", repo_type="space", private=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["lab"], "OWNER/NAME"),
        (["me/lab", "--hardware", "big"], "zero-a10g"),
        (["me/lab"], "--update"),
        (["me/lab", "--static", "--hardware", "t4-small"], "no hardware"),
        (["me/lab", "--static", "--update"], "is an app"),
        (["me/lab", "--live"], "Add --static"),
    ],
)
def test_refusals_upload_nothing(hub, capsys, flags, message):
    hub.repo_exists.return_value = True
    assert main(["space", *flags]) == 1
    assert message in capsys.readouterr().err
    hub.upload_folder.assert_not_called()


def test_a_static_space_holds_the_site_and_no_password(hub, monkeypatch, tmp_path, diet):
    monkeypatch.setenv("DIET_PASSWORD", "sesame")
    hub.create_repo.side_effect = None
    assert diet("space", "me/lab", "--static", "--out", tmp_path) == (0, "")
    hub.create_repo.assert_called_once_with(
        "me/lab", repo_type="space", space_sdk="static", private=None
    )
    hub.add_space_secret.assert_not_called()
    card = huggingface_hub.SpaceCard.load(tmp_path / "README.md").data
    assert (card.sdk, (tmp_path / card.app_file).is_file()) == ("static", True)


def test_a_live_space_has_the_headers_for_threads(hub, monkeypatch, tmp_path, diet):
    def write_live(folder):
        yield from ()
        return {"lessons": {}}

    monkeypatch.setattr("diet_core.course.live.write_live", write_live)
    hub.create_repo.side_effect = None
    assert diet("space", "me/lab", "--static", "--live", "--out", tmp_path) == (0, "")
    headers = huggingface_hub.SpaceCard.load(tmp_path / "README.md").data["custom_headers"]
    assert headers["cross-origin-embedder-policy"] == "require-corp"
    assert headers["cross-origin-opener-policy"] == "same-origin"
    assert (tmp_path / "data" / "live.js").is_file()
    assert "live/*" in hub.upload_folder.call_args.kwargs["delete_patterns"]
