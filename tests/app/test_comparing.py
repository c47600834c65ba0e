import pytest


def results(page):
    return {card["key"]: card for card in page.state("compare")["runs"]["board"]["cards"]}


def tasks(page):
    return page.state("compare")["runs"]["lists"][0]["options"]


@pytest.mark.parametrize(
    ("method", "brake", "depth", "expected"),
    [("diet", False, "readout", [True, True]), ("other", True, "all", [True, False])],
)
def test_each_methods_own_brake_ignores_the_unlearn_tabs(
    visit, lab, method, brake, depth, expected
):
    page = visit(family=method, brake=brake, depth=depth, other_method="ga")
    page.compare("diet", "ga")
    runs = lab.sessions.get(page.visitor).runs
    assert [stored.run.settings.brake for stored in runs] == expected


def test_each_task_has_its_own_ranking_and_a_run_can_be_removed(visit):
    page = visit()
    assert "No runs yet" in page.state("compare")["runs"]["status"]["text"]
    page.compare("diet", "null-space")
    page.change("class", "bengal")
    assert len(results(page)["runs-0"]["rows"]) == 2  # though the form has another task
    run = page.make_run()
    pug, bengal = tasks(page)
    assert (pug["label"][:12], bengal["label"][:15]) == ("Forget “pug”", "Forget “bengal”")
    assert len(results(page)["runs-0"]["rows"]) == 1
    page.act("choose", key="task", value=pug["id"])
    assert len(results(page)["runs-0"]["rows"]) == 2
    with pytest.raises(Exception, match="no longer has that run"):
        visit().act("remove", run=run)
    page.act("remove", run=run)
    assert tasks(page) == [pug]


def test_letter_case_and_order_make_no_other_task(visit, birds):
    page = visit(shots=2)
    page.upload(birds[:4], "Bird", "Flag, fruit")
    page.make_run()
    page.choose(concept="bird", names="FRUIT, flag")
    page.make_run()
    assert len(tasks(page)) == 1
    assert results(page)["runs-0"]["answer"].startswith("No run can win")
    for _, _, _, kept, score, *_ in results(page)["runs-0"]["rows"]:
        assert (kept["text"], score["text"]) == ("not measured", "–")


def test_runs_with_other_test_pictures_are_ranked_apart(visit):
    page = visit()
    for seed, weight in ((1, 30), (1, 20), (2, 30)):
        page.choose(seed=seed, lambda_hyp=weight)
        page.make_run()
    assert [len(results(page)[key]["rows"]) for key in ("runs-0", "runs-1")] == [1, 2]


def test_the_curve_over_shots_has_each_ticked_method_on_one_test_set(visit, lab):
    page = visit(seed=9)
    page.compare("null-space")
    page.compare_shots("diet", "subspace")
    page.compare_shots("ga")
    (curves,) = lab.sessions.get(page.visitor).shot_curves.values()
    assert {title.split(",")[0]: list(points) for title, points in curves.items()} == {
        "DIET": [1, 2, 4, 8, 16],
        "GA (LoRA)": [1, 2, 4, 8, 16],
    }
    assert next(iter(results(page))) == "shots"
    runs = [run for run in lab.engine._runs.entries.values() if run.settings.seed == 9]
    test_sets = {
        tuple(image.digest for image in run.metadata.images if image.role != "shot") for run in runs
    }
    assert (len(runs), len(test_sets)) == (11, 1)


def test_the_curve_is_refused_for_its_real_reason(visit, birds):
    page = visit()
    assert "take no shots" in page.compare_shots("subspace")["refusal"]
    page.upload(birds[:5], "bird", "flag")
    assert "pictures of the kept classes" in page.compare_shots("diet")["refusal"]
