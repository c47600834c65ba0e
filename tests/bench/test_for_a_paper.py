"""Extending DIET in a notebook's cell, and getting a figure and a table out."""

import sys

import pytest
import torch

from diet_core import DietError, Settings, load_run, register_method, run_bench, unlearn
from diet_core.bench import tables
from diet_core.plugins import Diet, Objective

CELL = """
from diet_core import register_method
from diet_core.plugins import Diet, Objective

@register_method("plus")
class Plus(Diet):
    def objective(self, embeddings, batch):
        term = helper(self.inputs.cosines(embeddings))
        return Objective(super().objective(embeddings, batch).loss + term)
"""


def row(method, seed, named, kept, **more):
    figures = {"forget_heldout": named, "retain": kept, "trained_parameters": 1200}
    cell = {"concept": "bird", "method": method, "variant": "default", "seed": seed}
    return cell | figures | {"train_seconds": 0.5} | more


@pytest.mark.parametrize("holder", [lambda p: p, lambda p: {"deep": [p]}, lambda p: lambda: p])
def test_a_methods_own_parameter_is_trained_wherever_it_is_kept(
    registry, small_task, quick, holder
):
    offset = torch.nn.Parameter(torch.zeros(()))

    @register_method("offset")
    class Offset(Diet):
        def __init__(self, inputs):
            super().__init__(inputs)
            self.own, self.teacher = holder(offset), inputs.lora_tower(rank=1, alpha=1)

        def objective(self, embeddings, batch):
            teaching = self.teacher(self.inputs.shots[batch]).sum()
            loss = super().objective(embeddings, batch).loss + (offset - 1) ** 2 + teaching
            return Objective(loss, {"teaching": teaching})

    run, plain = (unlearn(small_task, quick(method=name)) for name in ("offset", "diet"))
    assert offset.item() > 0.005
    assert run.result.trained_parameters == plain.result.trained_parameters + 1
    assert len({log.losses["teaching"] for log in run.epoch_logs}) == 1


def test_a_subclass_of_diet_has_its_defaults_unless_it_gives_others(registry):
    register_method("same")(type("Same", (Diet,), {}))
    register_method("other", epochs=5, learning_rate=0.1)(type("Other", (Diet,), {}))
    for model in (Settings().model, "ViT-B-32-quickgelu/openai"):
        same, diet = (Settings(method=name, model=model) for name in ("same", "diet"))
        assert (same.used() | {"method": "diet"}, same.default_rate) == (
            diet.used(),
            diet.default_rate,
        )
    other = Settings(method="other")
    assert (other.epochs, other.default_rate, other.brake) == (5, 0.1, True)


def test_a_helper_that_is_redefined_in_a_notebook_is_not_answered_from_the_cache(
    registry, quick, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "notebook_cells", cells := type(sys)("notebook_cells"))
    exec(CELL, vars(cells))

    def embeddings(helper):
        cells.helper = helper
        (row,) = run_bench(
            tmp_path, concepts="bird", methods="plus", settings=quick(), keep_runs=True
        )
        return load_run(tmp_path / row["run"]).result.image_embeddings

    assert abs(embeddings(lambda c: 0) - embeddings(lambda c: 1e3 * c.sum())).max() > 0.01


def test_a_sweep_has_a_run_for_each_value_and_a_line_for_each_method(quick, tmp_path):
    grid = {"concepts": "bird", "methods": ["diet", "ga"], "seeds": [0, 1], "settings": quick()}
    rows = run_bench(tmp_path, sweep="lambda-hyp=30,10", **grid)
    assert [row.get("lambda_hyp") for row in rows] == [30, 30, 10, 10, *[None] * 4]
    chart = (tmp_path / "sweep.svg").read_text("utf-8")
    assert all(text in chart for text in (">lambda_hyp<", ">DIET<", ">GA (LoRA)<", "2 seeds"))
    assert not (tmp_path / "runs").exists()
    kept = run_bench(tmp_path, sweep="lambda-hyp=30,10", keep_runs=True, **grid)
    assert load_run(tmp_path / kept[2]["run"]).after.retain == rows[2]["retain"]


@pytest.mark.parametrize("sweep", ["shots", "shots=4", "seed=0,1", "colour=1,2", "shots=1,x"])
def test_a_bad_sweep_is_refused_before_anything_is_written(tmp_path, sweep):
    with pytest.raises(DietError):
        run_bench(tmp_path / "out", methods="diet", sweep=sweep)
    assert not (tmp_path / "out").exists()


def test_the_compact_table():
    rows = [row("diet", 0, 0, 0.8), row("diet", 1, 0.1, 0.9)]
    rows += [row("ga", 0, 0.1, 0.95), row("ga", 1, 0.2, 0.85)]
    table = tables.compact_table(rows)
    assert table.markdown().splitlines()[:4] == [
        "| Method | Held out ↓ | Retained ↑ | Lead ↑ | Parameters | Seconds |",
        "| --- | --- | --- | --- | --- | --- |",
        "| DIET | **5.0** | 85.0 | – | 1,200 | 0.50 |",
        "| GA (LoRA) | 15.0 | **90.0** | −5.0 (−15.0 and 5.0) | 1,200 | 0.50 |",
    ]
    assert r"GA (LoRA) & 15.0 & \textbf{90.0} & $-$5.0" in table.latex()


def test_a_column_that_cannot_move_is_left_out():
    audited = {"existing_index": 1.0, "probe": 1.0}
    of_images = row("diet", 0, 0, 1, changes_images=True, **audited)
    of_texts = row("mute", 0, 0, 1, changes_texts=True, **audited)
    shown = [
        tables.summary_table(rows).markdown()
        for rows in ([of_images], [of_texts], [of_images, of_texts])
    ]
    assert [("Old index" in table, "Probe" in table) for table in shown] == [
        (False, True),
        (True, False),
        (True, True),
    ]
