import pytest


def results(page, place=-1):
    task = page.call("comparison")["tasks"][place]["id"]
    return {card["key"]: card for card in page.call("comparison", task=task)["cards"]}


@pytest.mark.parametrize(
    ("method", "brake", "depth", "expected"),
    [("diet", False, "readout", [True, True]), ("other", True, "all", [True, False])],
)
def test_each_methods_own_brake_ignores_the_unlearn_tabs(
    visit, lab, method, brake, depth, expected
):
    page = visit(Method=method, brake=brake, depth=depth, **{"Other method": "ga"})
    page.finish(page.compare("diet", "ga"))
    runs = lab.sessions.get(page.visitor).runs
    assert [stored.run.settings.brake for stored in runs] == expected


def test_each_task_has_its_own_ranking_and_a_run_can_be_removed(visit):
    page = visit()
    page.finish(page.compare("diet", "null-space"))
    page.choose(**{"Class to forget": "bengal"})
    run = page.finish(page.unlearn())["run"]
    labels = [task["label"] for task in page.call("comparison")["tasks"]]
    assert [label.split(",")[0] for label in labels] == ["Forget “pug”", "Forget “bengal”"]
    assert [len(results(page, place)["runs"]["rows"]) for place in (0, 1)] == [2, 1]
    visit().call("remove_run", run=run)
    assert len(page.call("comparison")["tasks"]) == 2
    page.call("remove_run", run=run)
    assert len(page.call("comparison")["tasks"]) == 1


def test_the_curve_over_shots_has_each_ticked_method_on_one_test_set(visit, lab):
    page = visit(seed=9)
    page.finish(page.compare_shots("diet", "ga", "subspace"))
    (curves,) = lab.sessions.get(page.visitor).shot_curves.values()
    assert {title: list(points) for title, points in curves.items()} == {
        "DIET": [1, 2, 4, 8, 16],
        "GA (LoRA)": [1, 2, 4, 8, 16],
    }
    assert list(results(page)) == ["shots"]
    runs = [run for run in lab.engine._runs.entries.values() if run.settings.seed == 9]
    test_sets = {tuple(e.digest for e in run.metadata.images if e.role != "shot") for run in runs}
    assert (len(runs), len(test_sets)) == (10, 1)


def test_the_curve_is_refused_for_its_real_reason(visit, birds):
    page = visit()
    assert "take no shots" in page.compare_shots("subspace")["error"]
    page.upload(birds[:5])
    page.choose(Concept="bird")
    assert "pictures of the kept classes" in page.compare_shots("diet")["error"]
