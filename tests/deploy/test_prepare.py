"""Which models are prepared. The browser tests run the real preparation."""

import pytest

from diet_core.cli import main
from diet_core.deploy import warming
from diet_core.runs.settings import DEFAULT_MODEL


@pytest.mark.parametrize(
    ("offered", "flags", "expected"),
    [
        ("", [], [DEFAULT_MODEL]),
        ("a/one, b/two", [], ["a/one", "b/two"]),
        ("a/one, b/two", ["--model", "c/three"], ["c/three"]),
    ],
)
def test_it_prepares_what_the_page_offers(monkeypatch, capsys, offered, flags, expected):
    def warm(settings):
        yield settings.model

    monkeypatch.setattr(warming, "warm", warm)
    monkeypatch.setenv("DIET_MODELS", offered)
    assert main(["prepare", *flags]) == 0
    assert capsys.readouterr().out.splitlines()[2:-1] == expected
