"""The viewer, in the reports of runs on a small model."""

from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

from diet_core import Task, save_run, unlearn
from tests.browser.actions import disk_labels
from tests.browser.driving import watched_pages

pytestmark = pytest.mark.browser


@pytest.fixture
def report_of(chromium, tmp_path):
    with watched_pages(chromium, "file:") as visit:

        def open_report(run):
            save_run(run, tmp_path / "run")
            return visit((tmp_path / "run" / "report.html").as_uri())

        yield open_report


@pytest.mark.parametrize(("names", "fewest"), [(3, 3), (16, 16), (40, 40), (200, 50)])
def test_the_disk_can_be_read_with_few_names_and_many(report_of, quick, names, fewest):
    run = unlearn(Task.built_in("bird", [f"kind {i} of thing" for i in range(1, names)]), quick())
    page = report_of(run)
    labels = dict(disk_labels(page))
    assert len(labels) >= fewest
    assert "bird" in labels
    assert not any(labels.values())
    page.locator(".diet-disk .name.kept").last.dispatch_event("pointermove")
    expect(page.locator(".diet-disk .diet-tip")).to_have_text(f"kind {names - 1} of thing")


def test_a_figure_on_a_subset_says_so(report_of, quick):
    page = report_of(unlearn(Task.built_in(), quick(depth=1, shots=16, epochs=8, per_class=8)))
    expect(page.locator("[data-card=accuracy]")).to_contain_text("a subset: 48 of 88 pictures")
    expect(page.locator(".diet-scores .retained")).to_contain_text("88 pictures")
    page.get_by_label("Epoch shown").fill("6")
    expect(page.locator(".diet-scores .retained")).to_contain_text("48 of 88")


@pytest.mark.parametrize("card", ["disk", "losses", "similarity"])
def test_a_figure_is_saved_as_svg_and_png(report_of, recording, card):
    page = report_of(recording)
    page.wait_for_selector("[data-card=losses] .js-line")

    def saved(kind):
        with page.expect_download() as download:
            page.locator(f"[data-card={card}]").get_by_label(f"Save as {kind}").click()
        return download.value.path()

    texts = ElementTree.parse(saved("SVG")).getroot().itertext()
    assert {"pug", "Total"} & set(texts)
    with Image.open(saved("PNG")) as image:
        assert len(image.getcolors(10**7)) > 100 and image.width > 700
