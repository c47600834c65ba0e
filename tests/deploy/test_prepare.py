"""Which models are prepared. The browser tests run the real preparation."""

import pytest

from diet_core.cli import hosting_commands, main
from diet_core.config.model_names import DEFAULT_MODEL


@pytest.mark.parametrize(
    ("offered", "flags", "expected"),
    [
        ("", [], [DEFAULT_MODEL]),
        ("a/one, b/two", [], ["a/one", "b/two"]),
        ("a/one, b/two", ["--model", "c/three"], ["c/three"]),
    ],
)
def test_it_prepares_what_the_page_offers(monkeypatch, capsys, offered, flags, expected):
    def warm(settings, on_stage):
        yield on_stage(settings.model)

    monkeypatch.setattr(hosting_commands, "warm_caches", warm)
    monkeypatch.setenv("DIET_MODELS", offered)
    assert main(["prepare", *flags]) == 0
    assert capsys.readouterr().out.splitlines()[2:-1] == expected
