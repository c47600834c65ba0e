"""What programs written against a release rely on."""

import inspect
import json
import pickle
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest
import transformers

import diet_core
from diet_core import Settings, unlearn
from diet_core.cli import main

RELEASED_SETTINGS = json.loads(
    (Path(__file__).parent / "samples" / "run-v1-weights" / "run.json").read_bytes()
)["settings"]
RELEASED_METHODS = [
    *("diet", "guarded", "ga", "ga-weights", "ft", "salun", "salun-star", "scissorhands"),
    *("gs-lora", "gs-lora-star", "null-space", "subspace"),
]
SETTING_FLAGS = " ".join(name.replace("_", "-") for name in RELEASED_SETTINGS) + " no-brake"
RELEASED_FLAGS = {
    "unlearn": f"forget images collection retain concept after out map {SETTING_FLAGS}",
    "repeat": "pictures out map",
    "audit": "run concept wording out pictures outside",
    "bench": "images collection retain concepts methods seeds variants audit outside out "
    + SETTING_FLAGS,
    "embed": "run out",
    "export": "run out",
    "draw": "run remove model seed steps out embedding",
    "serve": "",
    "prepare": "model collection",
    "space": "hardware private update dry-run out",
}
RELEASED_PARAMETERS = {
    "unlearn": ["task", "settings"],
    "embed": ["run", "paths"],
    "export_merged": ["run", "folder"],
    "save_run": ["run", "folder"],
    "load_run": ["folder"],
    "word_subspace": ["words", "directions", "contrast", "space", "model", "all_words"],
    "draw": ["text", "run", "remove", "model", "seed", "steps"],
    "Task.from_pictures": ["paths", "concept", "retain"],
    "Task.from_folders": ["path", "concept", "retain"],
    "Task.built_in": ["concept", "retain"],
    "Task.after": ["self", "run"],
    "WordSubspace.remove": ["self", "embeddings"],
    "WordSubspace.isolate": ["self", "embeddings"],
}


@pytest.mark.parametrize(("name", "parameters"), RELEASED_PARAMETERS.items())
def test_functions_keep_their_parameters(name, parameters):
    current = list(inspect.signature(attrgetter(name)(diet_core)).parameters.values())
    assert [parameter.name for parameter in current[: len(parameters)]] == parameters
    assert all(parameter.default is not parameter.empty for parameter in current[len(parameters) :])


@pytest.mark.parametrize("method", RELEASED_METHODS)
def test_every_method_takes_every_released_setting(method):
    given = RELEASED_SETTINGS | {"method": method, "lambda_ot": 2.0, "directions": 3}
    settings = Settings(**given)
    assert {name: getattr(settings, name) for name in given} == given
    assert pickle.loads(pickle.dumps(settings)) == settings


@pytest.mark.parametrize(("command", "flags"), RELEASED_FLAGS.items())
def test_commands_keep_their_flags(capsys, command, flags):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(flags.split()) <= set(re.findall(r"--([\w-]+)", capsys.readouterr().out))


def test_help_needs_no_torch():
    script = "import sys; sys.modules['torch'] = None; from diet_core.cli import main; main(['-h'])"
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True
    )
    assert (process.returncode, b"unlearn" in process.stdout) == (0, True)


def test_transformers_logging_is_left_as_it_was(tiny, small_task, quick):
    tiny("clip")
    unlearn(small_task, quick("clip"))
    assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    assert transformers.logging.is_progress_bar_enabled()
