"""axe-core on every tab, and what a phone has room for."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.actions import open_tab, press

pytestmark = pytest.mark.browser

FADED = "document.getAnimations().every((animation) => animation.playState !== 'running')"


def serious_faults(page):
    """In light and in dark."""
    faults = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function(
            f"document.body.matches('.dark') === {str(scheme == 'dark').lower()}"
        )
        page.wait_for_function(FADED)
        violations = Axe().run(page, context=".gradio-container").response["violations"]
        faults += [
            (
                violation["id"],
                violation["nodes"][0]["html"],
                violation["nodes"][0]["failureSummary"],
            )
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]
    return faults


def test_every_tab_is_accessible_and_fits_a_phone(visit):
    page = visit(viewport={"width": 390, "height": 844}, reduced_motion="reduce")

    def check():
        assert serious_faults(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    check()
    open_tab(page, "Learn")
    page.get_by_text("2. Picking a name").click()
    expect(page.locator(".diet-guess:visible")).to_contain_text("cosine")
    press(page, "Run it")
    cells = page.locator("[data-card=matching] .hm image")
    expect(page.locator("[data-card=matching] .colorbar")).to_be_visible()
    assert cells.bounding_box()["width"] / 12 > 20
    card = page.locator("[data-card=matching] .diet-plot").bounding_box()
    for tick in page.locator("[data-card=matching] .colorbar text").all():
        box = tick.bounding_box()
        assert card["x"] <= box["x"] <= card["x"] + card["width"] - box["width"]
        assert box["y"] + box["height"] <= card["y"] + card["height"]
    check()
    open_tab(page, "Compare")
    for box in page.locator("#methods input").all():
        box.set_checked(box.get_attribute("name") in ("diet", "null-space"))
    press(page, "Compare methods")
    expect(page.locator("#comparison")).to_contain_text("Finished 2 runs")
    score = page.locator("[data-card=runs-0] th", has_text="Score")
    score.scroll_into_view_if_needed()
    assert score.bounding_box()["x"] + score.bounding_box()["width"] < 390
    check()
    open_tab(page, "Audit")
    press(page, "Run the audit")
    page.wait_for_selector("[data-card=findings]")
    check()
    open_tab(page, "Subspaces")
    page.wait_for_selector("[data-card=presence] .hm")
    check()
    open_tab(page, "Draw")
    expect(page.locator("#examples img")).to_have_count(9)
    check()
