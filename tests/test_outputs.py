"""No command changes a file unasked, or leaves a part of one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from diet_core import build, save_run
from diet_core.cli.parser import all_commands

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs modes, limits and signals")

ROOT = Path(__file__).parents[1]
FILES = ("embed", "audit", "draw", "scan", "patch")
FOLDERS = ("unlearn", "repeat", "export", "space", "site", "build")

# Each command runs in a fork, and gets SIGTERM at the last moment: as its draft is renamed.
STOPPED = """
import json, os, pathlib, signal, sys
import diet_core.api, peft, ot
from diet_core.cli import main

def stopping(rename):
    def renamed(path, target):
        if path.parent.name.startswith(".draft-"):
            os.kill(os.getpid(), signal.SIGTERM)
        return rename(path, target)
    return renamed

pathlib.Path.rename = pathlib.Path.replace = stopping(pathlib.Path.replace)
for command in json.loads(sys.argv[1]):
    if not (child := os.fork()):
        os._exit(main(command))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM, command
"""


@pytest.fixture(scope="module")
def commands(tiny, tiny_run, birds, tmp_path_factory):
    """Every command that has an --out, without it."""
    save_run(tiny_run, run := tmp_path_factory.mktemp("run"))
    quick = ["--model", tiny(), "--epochs", 1, "--per-class", 1]
    service = tmp_path_factory.mktemp("service")
    (service / "policy.toml").write_text(f"model = '{tiny()}'\n[[concept]]\nname = 'zorblax'")
    save_run(build(service / "policy.toml"), service / "run")
    np.save(service / "index.npy", tiny_run.metadata.image_embeddings)
    on_index = ["--run", service / "run", "--index", service / "index.npy"]
    flags = {
        "build": [service / "policy.toml"],
        "scan": on_index,
        "patch": on_index,
        "unlearn": quick,
        "repeat": [run],
        "export": ["--run", run],
        "space": ["me/lab", "--dry-run"],
        "site": [],
        "bench": [*quick, "--concepts", "bird", "--methods", "ga"],
        "embed": ["--run", run, *birds[:9]],
        "audit": ["--run", run, "--checks", "naming"],
        "draw": ["--run", run, "--steps", 1],
    }
    assert set(all_commands()) - set(flags) == {"serve", "prepare"}
    return {name: [name, *map(str, arguments), "--out"] for name, arguments in flags.items()}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", [*FILES, *FOLDERS, "bench"])
def test_nothing_that_exists_is_changed(command, commands, diet, tmp_path):
    (tmp_path / "cells").mkdir()
    for name in ("out.png", "results.csv", "cells/tissue.json"):
        (tmp_path / name).write_text("mine")
    before = files_in(tmp_path)
    for out in (tmp_path / "out.png", tmp_path):
        assert diet(*commands[command], out)[0] == 1
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("command", FILES)
def test_force_replaces_a_file_and_keeps_its_mode_and_links(command, commands, diet, tmp_path):
    (file := tmp_path / "file").write_text("mine")
    file.chmod(0o640)
    (link := tmp_path / "out.png").symlink_to(file)
    assert diet(*commands[command], link, "--force")[0] == 0
    assert link.is_symlink()
    assert (file.stat().st_mode & 0o777, file.stat().st_size > 100) == (0o640, True)


@pytest.mark.parametrize("command", [*FILES, *FOLDERS, "bench"])
def test_a_full_disk_is_named_and_loses_nothing(command, commands, diet, tmp_path):
    import resource

    out = tmp_path / "out.png"
    force = ["--force"] if command in FILES else []
    if force or command == "bench":
        assert diet(*commands[command], out)[0] == 0
    before = files_in(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = {"export": 5000, "scan": 100}.get(command, 500)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, error = diet(*commands[command], out, *force)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, f"Cannot write {out}" in error) == (1, True), error
    assert files_in(tmp_path) == before


@pytest.mark.slow
def test_a_signal_leaves_neither_a_part_nor_an_unpacked_archive(commands, birds, tmp_path):
    archive = shutil.make_archive(tmp_path / "birds", "tar", birds[0].parent)
    (temporary := tmp_path / "temporary").mkdir()
    (kept := tmp_path / "kept.png").write_text("mine")
    before = files_in(tmp_path)
    stopped = [[*commands[name], str(kept), "--force"] for name in FILES]
    stopped += [[*commands[name], str(tmp_path / name)] for name in (*FOLDERS, "bench")]
    stopped[0].insert(3, archive)
    script = [sys.executable, "-c", STOPPED, json.dumps(stopped)]
    subprocess.run(script, cwd=ROOT, env=os.environ | {"TMPDIR": str(temporary)}, check=True)
    assert files_in(tmp_path) == before


def test_a_mistyped_model_leaves_a_finished_bench(commands, diet, tmp_path):
    assert diet(*commands["bench"], tmp_path)[0] == 0
    before = files_in(tmp_path)
    assert "no model folder" in diet(*commands["bench"], tmp_path, "--model", "./typo")[1]
    assert files_in(tmp_path) == before


def test_embed_passes_over_the_files_beside_pictures(commands, birds, diet, tmp_path):
    for path in birds[:9]:
        shutil.copy(path, tmp_path)
        for suffix in (".xmp", ".json", ".txt", ".AAE"):
            (tmp_path / path.name).with_suffix(suffix).write_text("{}")
    assert diet(*commands["embed"][:3], tmp_path, "--out", tmp_path / "beside.npy")[0] == 0
    assert diet(*commands["embed"], tmp_path / "clean.npy")[0] == 0
    assert np.array_equal(np.load(tmp_path / "beside.npy"), np.load(tmp_path / "clean.npy"))
