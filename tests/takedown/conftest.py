"""A policy's run on a small model, and made-up rows for which the right answers are known."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from diet_core import build, save_run
from diet_core.takedown.policy import ATTACHMENT
from diet_core.takedown.scanner import Scanner
from diet_core.utils.paths import ASSETS

POLICY = """\
model = '{model}'
labels = "labels.txt"
must_work = "queries.txt"

[[concept]]
name = "bird"
also = ["birb"]
pictures = "takedowns/bird"
must_fail = ["feathered thing, with wings", "a bird on a wire"]

[[concept]]
name = "zorblax"
"""
BIRDS = [3, 50, 51, 199]  # the rows of `embeddings` that show one


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def with_scanner(run, scanner):
    attachment = replace(run.attachments[ATTACHMENT], arrays=scanner.arrays)
    return replace(run, attachments={ATTACHMENT: attachment})


@pytest.fixture(scope="package")
def policy_folder(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("policy")
    (folder / "takedowns" / "bird").mkdir(parents=True)
    for file in sorted((ASSETS / "collection" / "bird").iterdir())[:4]:
        shutil.copy(file, folder / "takedowns" / "bird")
    (folder / "labels.txt").write_text("house\nBirds\nsparrow\nflag\n", "utf-8")
    (folder / "queries.txt").write_text("a red house\n\nsoup; or stew, hot\n", "utf-8")
    (folder / "policy.toml").write_text(POLICY.format(model=tiny()), "utf-8")
    return folder


@pytest.fixture(scope="package")
def built(policy_folder):
    return build(policy_folder / "policy.toml")


@pytest.fixture(scope="package")
def world(built):
    """A random model tells no pictures apart, so these replace its embeddings and its scanner."""
    generator = np.random.default_rng(0)
    dimensions = built.metadata.text_embeddings.shape[1]
    prompt = built.metadata.text_embeddings[0]
    axes, _ = np.linalg.qr(np.column_stack([prompt, generator.normal(size=(dimensions, 3))]))
    _, cone, look, other = axes.T

    def pictures(count, bird):
        noise = generator.normal(size=(count, dimensions)) * 0.1 / dimensions**0.5
        return unit(cone + bird * (0.6 * prompt + 0.6 * look) + noise)

    shots = pictures(4, 1)
    directions = np.float32([5 * prompt, 5 * look, 5 * other])
    scanner = Scanner(
        np.array([0, 0, 1]),
        directions,
        np.ones(3, np.float32),
        np.float32(2 * cone),
        np.zeros(2, bool),
    )
    run = replace(
        built,
        metadata=replace(built.metadata, image_embeddings=shots),
        result_if_finished=replace(built.result, image_embeddings=unit(shots - 0.6 * prompt)),
    )
    run = with_scanner(run, scanner)
    rows = pictures(200, 0)
    rows[BIRDS] = pictures(4, 1)
    return run, rows


@pytest.fixture(scope="package")
def run(world):
    return world[0]


@pytest.fixture
def embeddings(world):
    return world[1].copy()


@pytest.fixture(scope="package")
def saved(run, tmp_path_factory):
    save_run(run, folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("diet_core.takedown.index.BATCH_ROWS", 51)
