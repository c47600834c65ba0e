"""`diet prepare`."""

import pytest

from diet_core import Settings, Task
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import audit
from diet_core.cli import hosting_commands, main
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.draw_request import requested_sheet
from diet_core.progress import drain
from diet_core.training.pipeline import train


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


def test_nothing_built_in_is_left_to_encode(diet, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    mapped = []
    monkeypatch.setattr("diet_core.deploy.warming.with_latent_map", mapped.append)
    assert diet("prepare", "--model", tiny())[0] == 0
    assert len(mapped) == 1
    monkeypatch.setattr("diet_core.words.taxonomy._known", {})
    phases, task = [], Task.built_in("road sign")
    run = drain(train(task, Settings(model=tiny(), method="gs-lora", epochs=1)), phases.append)
    drain(audit(run, AuditPictures.of_task(task)), phases.append)
    drain(requested_sheet("a hen", None, "artists", tiny(), 0, 1), phases.append)
    assert all(each.total < 400 for each in phases if each.phase == "Encoding names")
    assert [
        each for each in phases if each.phase.startswith(("Encoding pictures", "Encoding the"))
    ] == []
