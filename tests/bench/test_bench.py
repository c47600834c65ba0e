import csv
import shutil

import pytest

from diet_core import DietError, Settings, register_method, run_bench, unlearn
from diet_core.bench import runner
from diet_core.bench.runner import general_utility
from diet_core.cli import main
from diet_core.data.dataset import BUILT_IN_FOLDER, outside_dataset
from diet_core.io.edited_model import embed_files, embed_texts, load_base_model
from diet_core.records.edit import Edit
from diet_core.utils.progress import drain
from tests.methods.test_plugins import Pull, PullHyperparameters


@pytest.fixture
def bench(tiny, tmp_path):
    def run(*flags):
        task = ["--concepts", "bird,flag", "--model", tiny(), "--per-class", "1"]
        if "null-space" not in flags:
            task += ["--epochs", "2"]
        status = main(["bench", *task, "--out", str(tmp_path / "out"), *flags])
        with open(tmp_path / "out" / "results.csv", newline="") as file:
            return status, list(csv.DictReader(file))

    return run


def test_a_row_for_each_cell_a_table_and_a_chart(bench, tmp_path):
    status, rows = bench("--methods", "diet,gs-lora-star", "--seeds", "0,1", "--audit")
    assert status == 0
    assert len({(row["concept"], row["method"], row["seed"]) for row in rows}) == 8
    assert all(0 <= float(row[key]) <= 1 for row in rows for key in ("retain", "search"))
    assert r"| GS-LoRA\* | no |" in (tmp_path / "out" / "results.md").read_text("utf-8")
    assert "trade-off" in (tmp_path / "out" / "chart.html").read_text("utf-8")


def test_an_interrupted_bench_resumes(bench, monkeypatch):
    measure = runner._measure
    measured = []

    def interrupted_once(plan, cell, run):
        measured.append(cell.concept)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return measure(plan, cell, run)

    monkeypatch.setattr(runner, "_measure", interrupted_once)
    status, first = bench("--methods", "ga")
    assert (status, len(first)) == (130, 1)
    status, both = bench("--methods", "ga")
    assert (status, both[0], measured) == (0, first[0], ["bird", "flag", "flag"])
    bench("--methods", "ga", "--shots", "2")
    assert len(measured) == 5


def test_a_failed_cell_is_recorded_and_the_rest_go_on(bench):
    status, rows = bench("--methods", "diet", "--variants", "depth=9", "shots=2,brake=false")
    assert status == 0
    assert ["3 blocks" in row["error"] for row in rows] == [True, False] * 2
    assert [bool(row["retain"]) for row in rows] == [False, True] * 2


def test_each_row_carries_its_settings_and_each_concept_has_a_table(bench, tmp_path, tiny):
    _, rows = bench("--methods", "ga,subspace", "--variants", "rank=3")
    ascent, subspace = rows[:2]
    assert (ascent["model"], ascent["epochs"], ascent["rank"]) == (tiny(), "2", "3")
    assert float(ascent["learning_rate"]) == Settings(method="ga").starting_rate
    shots, heldout = int(ascent["shots"]), int(ascent["heldout_test_images"])
    named = shots * float(ascent["forget_shots"]) + heldout * float(ascent["forget_heldout"])
    assert float(ascent["forget_all"]) == pytest.approx(named / (shots + heldout))
    assert (subspace["directions"], subspace["learning_rate"]) == ("4", "")

    out = tmp_path / "out"
    sections = (out / "concepts.md").read_text("utf-8").split("## ")[1:]
    for section, row in zip(sections, rows[::2], strict=True):
        assert section.startswith(row["concept"])
        assert f"rank=3 | no | {100 * float(row['forget_heldout']):.1f} | " in section
        assert "no confidence interval" in section
    assert (out / "chart.pdf").read_bytes().startswith(b"%PDF")
    assert "GA (LoRA), rank=3</text>" in (out / "chart.svg").read_text("utf-8")
    assert (out / "results.tex").read_text("ascii").count(" and ") == 9
    for name in ("results.md", "results.tex", "chart.svg", "chart.html"):
        assert "their two values over 2 concepts" in (out / name).read_text("utf-8")


@pytest.mark.parametrize(("method", "depth"), [("ga", 1), ("subspace", "readout")])
def test_general_utility_is_the_edited_models_accuracy_on_other_pictures(
    tiny, small_task, method, depth
):
    settings = Settings(model=tiny(), method=method, depth=depth, learning_rate=0.1, brake=False)
    quick_settings = settings.changed(epochs=3, per_class=1, precision="float32")
    run = unlearn(small_task, quick_settings.without_unread())
    outside = outside_dataset()
    figures = drain(general_utility(run, outside))

    files = [file for pictures in outside.classes.values() for file in pictures]
    labels = [label for label, pictures in enumerate(outside.classes.values()) for _ in pictures]
    prompts = [outside.template.format(name) for name in outside.classes]
    model = load_base_model(run)
    for key, edit in (("general_before", Edit()), ("general", run.result.edit)):
        cosines = embed_files(model, edit, files) @ embed_texts(model, edit, prompts).T
        assert figures[key] == pytest.approx((cosines.argmax(-1) == labels).mean())
    assert figures["general_test_images"] == len(files)


def test_general_utility_leaves_out_the_tasks_classes_and_follows_outside(bench, tmp_path):
    def test_images(*names):
        for name in names:
            shutil.copytree(BUILT_IN_FOLDER / "house", tmp_path / "other" / name)
        _, rows = bench("--methods", "null-space", "--outside", str(tmp_path / "other"))
        return rows[0]["general_test_images"], bool(rows[0]["general"])

    assert test_images("bird", "hut") == ("0", False)
    assert test_images("villa") == ("16", True)


def test_a_plugins_settings_are_varied_and_named_in_the_tables(registry, quick, tmp_path):
    register_method(
        "pull", title="A & B", hyperparameters=PullHyperparameters, needs_retain_images=True
    )(Pull)
    variants = ["default", "margin=80,steps=7"]
    rows = run_bench(tmp_path, concepts="bird", methods="pull", variants=variants, settings=quick())
    assert [(row["margin"], row["setting_steps"], row["steps"]) for row in rows] == [
        (50, 3, 3),
        (80, 7, 3),
    ]
    assert r"A \& B, margin=80,steps=7 & yes" in (tmp_path / "results.tex").read_text("utf-8")


def test_a_variant_has_to_be_a_text(tmp_path):
    with pytest.raises(DietError, match="is needed"):
        run_bench(tmp_path, variants=[{"shots": 1}])


def test_a_bench_over_shots_has_one_test_set_even_past_the_usual_sixteen(diet, tiny, tmp_path):
    task = ["--concepts", "bird", "--methods", "ga", "--epochs", 1, "--model", tiny()]
    variants = ["--variants", "shots=1", "shots=24"]
    assert diet("bench", *task, *variants, "--out", tmp_path)[0] == 0
    with open(tmp_path / "results.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["shots"], row["heldout_test_images"]) for row in rows] == [("1", "8"), ("24", "8")]


@pytest.mark.parametrize(
    "options", [{"settings": Settings(also="carlin")}, {"variants": ["default", "also=carlin"]}]
)
def test_a_setting_that_none_of_the_methods_reads_is_refused(tmp_path, options):
    with pytest.raises(DietError, match="None of the methods reads the setting also"):
        run_bench(tmp_path, methods=["diet", "ga"], **options)
    assert not any(tmp_path.iterdir())


def test_a_setting_goes_to_the_methods_that_read_it(quick, tmp_path):
    methods, settings = ["ga", "null-space"], quick(recipe="released")
    ga, null_space = run_bench(tmp_path, concepts="bird", methods=methods, settings=settings)
    assert (ga["recipe"], ga["epochs"]) == ("released", 3)
    assert not {"recipe", "epochs", "error"} & null_space.keys()
