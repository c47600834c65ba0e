"""The viewer, in the reports of runs on a small model."""

import pytest
from playwright.sync_api import expect

from diet_core import Task, save_run, unlearn
from tests.browser.actions import overlapping_labels
from tests.browser.driving import watched_pages

pytestmark = pytest.mark.browser


@pytest.fixture
def report_of(chromium, tmp_path):
    with watched_pages(chromium, "file:") as visit:

        def open_report(run):
            save_run(run, tmp_path / "run")
            return visit((tmp_path / "run" / "report.html").as_uri())

        yield open_report


def test_labels_do_not_overlap_with_200_names(report_of, quick):
    task = Task.built_in("bird", [f"kind {i} of thing" for i in range(200)])
    shown, overlapping = overlapping_labels(report_of(unlearn(task, quick())), "disk")
    assert shown > 10
    assert overlapping == 0


def test_a_figure_on_a_subset_says_so(report_of, quick):
    page = report_of(unlearn(Task.built_in(), quick(depth=1, shots=16, epochs=8, per_class=8)))
    expect(page.locator("[data-card=accuracy]")).to_contain_text("a subset: 48 of 88 pictures")
    expect(page.locator(".diet-scores .retain")).to_contain_text("88 pictures")
    page.get_by_label("Epoch shown").fill("6")
    expect(page.locator(".diet-scores .retain")).to_contain_text("48 of 88")
