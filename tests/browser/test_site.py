"""The static site, built with no model, from a disk and from a subpath of a plain server."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.load.running import FileServer
from diet_core.course.lessons import LESSONS
from tests.browser.actions import DOTS, press
from tests.browser.driving import watched_pages

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("www") / "my course"
    without_model = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder.parent / "empty")}
    command = [sys.executable, "-m", "diet_core.cli", "site", "--out", folder]
    subprocess.run(command, env=os.environ | without_model, check=True)
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 40e6
    return folder


def test_the_explorer_from_a_subpath(site, chromium):
    with FileServer(site) as server:
        address = server.address
        with watched_pages(chromium, address) as visit:
            page = visit(reduced_motion="reduce")
            page.wait_for_selector("[data-card=losses] .scatterlayer path", state="attached")
            fetched = page.evaluate("performance.getEntriesByType('resource').map((e) => e.name)")
            names = [urlsplit(url).path.rpartition("/")[2] for url in fetched if address in url]
            files = [site / "index.html", *(site / "data" / name for name in names)]
            assert "plotly.js" in names
            assert sum(file.stat().st_size for file in files) < 3e6

            expect(page.locator(".diet-explorer .diet-badge")).to_have_text("Recording")
            summary, first = page.locator(".diet-explorer .diet-summary"), page.evaluate(DOTS)
            page.get_by_role("group", name="λ REP").get_by_text("0", exact=True).click()
            expect(summary).to_contain_text("λ REP: 0")
            assert page.evaluate(DOTS) != first
            press(page, "bengal")
            expect(page.locator(".diet-explorer h2")).to_contain_text("bengal")
            expect(summary).to_contain_text("λ REP: 0")
            press(page, "Guarded")
            page.reload()
            expect(summary).to_contain_text("Guarded")
            expect(page.get_by_role("group", name="λ REP")).to_be_hidden()
            press(page, "Heatmaps")
            page.wait_for_selector("[data-card=similarity] .heatmaplayer image", state="attached")


def test_every_lesson_from_a_disk(site, chromium):
    with watched_pages(chromium, (site / "index.html").as_uri()) as visit:
        page = visit(reduced_motion="reduce")
        for lesson in LESSONS.values():
            page.get_by_role("link", name=lesson.heading, exact=True).click()
            expect(page.locator("legend")).to_have_text(lesson.question)
            expect(page.locator(".diet-explanation")).to_be_empty()
            page.get_by_label(lesson.answer, exact=True).check()
            press(page, "Run it")
            words = [f"Right: “{lesson.answer}”.", *lesson.explain(lesson.recorded())]
            expect(page.locator(".diet-explanation :is(h3, p):not(.diet-onward)")).to_have_text(
                words
            )
            expect(page.locator("#lesson-status")).to_contain_text("Recording of a real run")
            expect(page.locator(".diet-figures .diet-card:visible").first).to_be_visible()
        expect(page.locator(".diet-panels img")).to_have_count(11)


def test_an_old_link_a_moved_point_and_a_prediction_through_a_reload(site, chromium):
    with watched_pages(chromium, (address := (site / "index.html").as_uri())) as visit:
        page = visit(f"{address}#lesson=2", ".diet-sandbox .handle", reduced_motion="reduce")
        page.get_by_label("To the centre").check()
        for _ in range(9):
            page.get_by_label("Point", exact=True).press("ArrowRight")
        for _ in range(5):
            page.get_by_label("Prototype", exact=True).press("ArrowRight")
        page.reload()
        expect(page.get_by_label("To the centre")).to_be_checked()
        press(page, "Run it")
        expect(page.locator(".diet-explanation h3")).to_contain_text("You said “To the centre”")
        path = page.locator("[data-card=free] .trail").first.get_attribute("points").split()
        start, end = ([float(part) for part in path[i].split(",")] for i in (0, -1))
        assert (start, end) == (pytest.approx([0.35, 0.45]), pytest.approx([0.97, -0.08], abs=0.05))
