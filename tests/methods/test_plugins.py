"""A researcher's own method, with only public names."""

import ast
from pathlib import Path

import numpy as np
import pytest
import torch

from diet_core import DietError, Settings, audit_run, load_run, register_method, save_run, unlearn
from diet_core.plugins import (
    ClosedFormMethod,
    Hyperparameters,
    Method,
    Objective,
    Subspace,
    hyperparameter,
)

EXAMPLE = Path(__file__).parents[2] / "tests" / "away_method.py"

pytestmark = pytest.mark.usefixtures("registry")


class PullHyperparameters(Hyperparameters):
    margin: float = hyperparameter(50.0, "Not DIET's margin, which ends at 5.", ge=0, le=100)
    steps: int = 3


class Pull(Method):
    def __init__(self, inputs):
        self.inputs = inputs
        self.model = inputs.fine_tuned_tower()

    def objective(self, embeddings, batch):
        return Objective(self.inputs.hyperparameters.margin * self.inputs.retain_loss(self.model))


def test_the_example_imports_only_public_modules():
    imports = ast.walk(ast.parse(EXAMPLE.read_bytes()))
    modules = {node.module for node in imports if isinstance(node, ast.ImportFrom)}
    assert modules == {"diet_core", "diet_core.plugins"}


def test_its_runs_work_where_the_plugin_is_absent(diet, tiny, registry, birds, tmp_path):
    run, plugin = tmp_path / "run", ["--plugin", EXAMPLE]
    flags = ["--method", "away", "--gap", 0.5, "--model", tiny(), "--epochs", 2, "--per-class", 1]
    assert diet("unlearn", *plugin, *flags, "--out", run)[0] == 0
    del registry["away"]

    opened = load_run(run)
    assert (opened.settings.method, opened.settings.gap, opened.settings.anchor) == (
        "away",
        0.5,
        10,
    )
    save_run(opened, tmp_path / "copy")
    assert "Away" in (tmp_path / "copy" / "report.html").read_text("utf-8")
    assert diet("embed", "--run", run, birds[0], "--out", tmp_path / "x.npy")[0] == 0
    assert diet("export", "--run", run, "--out", tmp_path / "merged")[0] == 0
    assert diet("audit", "--run", run, "--out", tmp_path / "audit.html")[0] == 0
    going_on = ["--after", run, "--concept", "flag", "--epochs", 1, "--per-class", 1]
    assert diet("unlearn", *going_on, "--out", tmp_path / "next")[0] == 0
    assert load_run(tmp_path / "next").metadata.history[0].settings.method == "away"

    status, error = diet("repeat", run, "--out", tmp_path / "again")
    assert (status, "--plugin FILE" in error) == (1, True)
    assert diet("repeat", run, *plugin, "--out", tmp_path / "again")[0] == 0
    again = load_run(tmp_path / "again").result.image_embeddings
    assert np.array_equal(again, opened.result.image_embeddings)


def test_a_method_is_run_and_audited_from_python(small_task, quick, tmp_path):
    register_method(
        "pull", title="A & B", hyperparameters=PullHyperparameters, needs_retain_images=True
    )(Pull)
    run = unlearn(small_task, quick(method="pull"))
    assert (run.settings.margin, Settings().margin) == (50, 1)
    checks = {check.name: check for check in audit_run(run, wordings="sparrow").checks}
    assert set(checks) > {"naming", "wordings", "search", "probe", "relearning", "damage"}
    assert checks["naming"].after == run.after.forget_heldout
    assert {check.status for check in checks.values()} <= {"pass", "fail", "unmeasured"}


def test_a_closed_form_is_a_plugin_too(small_task, quick):
    @register_method("first-axis")
    class FirstAxis(ClosedFormMethod):
        def subspace(self, inputs):
            dimensions = inputs.text_embeddings.shape[1]
            return Subspace(torch.eye(dimensions)[:, :1], torch.zeros(dimensions))

    run = unlearn(small_task, quick(method="first-axis"))
    assert not run.result.image_embeddings[:, 0].any()


def test_another_method_refuses_a_plugins_setting(small_task, quick):
    register_method("pull", hyperparameters=PullHyperparameters)(Pull)
    with pytest.raises(DietError, match=r"DIET does not read the setting steps.*: pull"):
        unlearn(small_task, quick(steps=9))


def test_a_plugins_hyperparameter_is_checked():
    register_method("pull", hyperparameters=PullHyperparameters)(Pull)
    with pytest.raises(DietError, match="margin cannot be '101'"):
        Settings(method="pull", margin=101)


def declaring(**defaults):
    annotations = {name: type(value) for name, value in defaults.items()}
    return type("Declared", (Hyperparameters,), {"__annotations__": annotations, **defaults})


@pytest.mark.parametrize(
    ("name", "options", "method", "message"),
    [
        ("diet", {}, Pull, "built-in"),
        ("a,b", {}, Pull, "letters, digits"),
        (Pull, {}, Pull, "Give the method a name"),
        ("mine", {}, PullHyperparameters, "subclass of Method"),
        ("mine", {}, Method, "define __init__ and objective"),
        ("mine", {"epochs": 0}, Pull, "epochs cannot be"),
        ("mine", {"hyperparameters": declaring(seed=1)}, Pull, "called seed"),
        ("mine", {"hyperparameters": declaring(sizes=[1])}, Pull, "number, a text or a boolean"),
    ],
)
def test_a_bad_registration_is_explained(name, options, method, message):
    with pytest.raises(DietError, match=message):
        register_method(name, **options)(method)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "does not exist"),
        ("x = 1", "registers no method"),
        ("x = 1\nimport nowhere", "on line 2: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        (EXAMPLE.read_text("utf-8").replace("anchor", "out"), "flag --out already"),
    ],
    ids=range(5),
)
def test_a_bad_plugin_file_is_one_line(diet, tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source, "utf-8")
    status, error = diet("unlearn", "--plugin", tmp_path / "mine.py", "--out", tmp_path / "run")
    assert (status, message in error, len(error.splitlines())) == (1, True, 1)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (lambda embeddings: embeddings.mean(), r"return Objective\(loss\)"),
        (lambda embeddings: Objective(embeddings[:, 0]), r"“loss” of shape \[4\]"),
        (lambda embeddings: Objective(embeddings.mean(), {"all": embeddings}), "“all” of shape"),
        (lambda embeddings: Objective(embeddings.detach().mean()), "no gradient"),
    ],
)
def test_a_wrong_objective_is_explained(small_task, quick, objective, message):
    @register_method("wrong")
    class Wrong(Pull):
        def objective(self, embeddings, batch):
            return objective(embeddings)

    with pytest.raises(DietError, match=message):
        unlearn(small_task, quick(method="wrong"))


def test_a_missing_model_or_keyword_is_explained(small_task, quick):
    register_method("pull", hyperparameters=PullHyperparameters)(Pull)
    with pytest.raises(AttributeError, match="needs_retain_images=True"):
        unlearn(small_task, quick(method="pull"))
    register_method("empty")(type("Empty", (Pull,), {"__init__": lambda self, inputs: None}))
    with pytest.raises(DietError, match=r"has to set self\.model"):
        unlearn(small_task, quick(method="empty"))


def test_arguments_of_the_wrong_type_are_explained(small_task, tmp_path):
    for call in (
        lambda: unlearn(small_task, {"seed": 1}),
        lambda: audit_run("a/folder"),
    ):
        with pytest.raises(DietError, match="is needed, such as"):
            call()
