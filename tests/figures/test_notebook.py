"""What a researcher gets in a notebook."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from diet_core import DietError, Task, audit_run, embed, embed_text, figure, unlearn
from diet_core.data.task import breeds_task
from diet_core.figures import notebook


@pytest.mark.parametrize("name", ["disk", "losses", "accuracy", "heatmap", "plan", "map"])
def test_each_figure_is_a_plotly_figure(recording, name):
    drawn = figure(recording, name)
    assert drawn.data and drawn.to_json()
    assert all(image.source.startswith("data:image") for image in drawn.layout.images)


def test_the_disk_has_every_shot_and_marks_the_misnamed(recording):
    (shots,) = figure(recording, "disk").select_traces({"name": "Shots"})
    assert list(shots.marker.symbol) == ["circle-open"] * 16


def test_the_accuracy_figure_names_its_lines(recording):
    lines = figure(recording, "accuracy").select_traces({"showlegend": True})
    assert [line.name for line in lines] == ["shots", "held out", "kept"]


def test_a_figure_that_a_run_lacks_is_refused(small_task, quick):
    run = unlearn(small_task, quick(method="null-space"))
    for name, message in {"losses": "has no losses", "plan": "has no plan", "x": "disk, "}.items():
        with pytest.raises(DietError, match=message):
            figure(run, name)


def test_only_one_cell_holds_plotly_also_when_it_is_run_again(tiny_run, monkeypatch):
    shell = SimpleNamespace()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(notebook, "_holder", [])

    def holds(cell, execution):
        shell.parent_header = {"metadata": {"cellId": cell}, "msg_id": execution}
        return len(tiny_run._repr_html_()) > 2e6

    executions = [("a", 1), ("a", 1), ("b", 2), ("a", 3), ("a", 3), ("b", 4)]
    assert [holds(*execution) for execution in executions] == [
        True,
        False,
        False,
        True,
        False,
        False,
    ]


def test_an_audit_shows_its_table_with_names_as_text(birds, quick):
    run = unlearn(Task.from_pictures(birds[:12], "<b>bird", "flag"), quick())
    table = audit_run(run, checks="naming,damage")._repr_html_()
    assert (table.count("<tr>"), "<b>" in table, "&lt;b&gt;bird" in table) == (3, False, True)


def test_the_untouched_model_embeds_as_a_run_saw_it(tiny, tiny_run, small_task):
    shot = next(
        f for f in small_task.concepts["bird"] if f.name == tiny_run.metadata.images[0].name
    )
    prompts = [small_task.template.format(name) for name in small_task.class_names]
    metadata = tiny_run.metadata
    np.testing.assert_allclose(
        embed(None, shot.path, model=tiny()), metadata.image_embeddings[:1], atol=1e-5
    )
    np.testing.assert_allclose(
        embed_text(None, prompts, model=tiny()), metadata.text_embeddings, atol=1e-5
    )
    assert embed_text(tiny_run, "a bird, flying").shape == (1, 32)
    with pytest.raises(DietError, match="its own model"):
        embed_text(tiny_run, "a bird", model=tiny())


def test_a_collection_gives_the_task_of_the_page():
    assert Task.from_collection("breeds", "pug") == breeds_task()
    with pytest.raises(DietError, match="Choose from breeds"):
        Task.from_collection("dogs", "pug")
