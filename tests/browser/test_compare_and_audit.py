import pytest
from playwright.sync_api import expect

from tests.browser.actions import open_tab, press

pytestmark = [pytest.mark.browser, pytest.mark.real_model]


def test_methods_are_compared_and_one_is_audited(visit):
    page = visit()
    other = visit()
    open_tab(page, "Compare")
    expect(page.locator("#runs")).to_contain_text("No runs yet")
    for box in page.locator("#methods input").all():
        box.set_checked(box.get_attribute("name") in ("diet", "gs-lora", "null-space"))
    press(page, "Compare methods")
    expect(page.locator("#compare-status")).to_contain_text("Finished 3 runs", timeout=180_000)
    rows = page.locator("[data-card=runs] tbody tr")
    expect(rows).to_contain_text(["1: DIET", "2: GS-LoRA", "3: Null space"])
    expect(page.locator("[data-card=trade-off] .legendtext")).to_have_count(3)
    expect(page.locator(".diet-side .diet-caption:has-text('seed 0')")).to_contain_text(
        ["DIET", "Null space"]
    )

    press(page, "Compare 1 to 16 shots")
    expect(rows).to_have_count(8)
    expect(page.locator("[data-card=shots] .point")).to_have_count(10)

    open_tab(page, "Audit")
    page.get_by_label("Your own wordings").fill("<b>sparrow</b>")
    press(page, "Run the audit")
    findings = page.locator("[data-card=findings]")
    expect(findings.locator("tr", has_text="Is it still named?")).to_contain_text("Passed")
    expect(findings.locator("tr", has_text="probe")).to_contain_text("Failed")
    expect(findings).to_contain_text("legal sense")
    expect(page.locator("[data-card=search] img").first).to_be_visible()
    expect(page.locator("[data-card=wordings]")).to_contain_text("<b>sparrow</b>")

    open_tab(other, "Compare")
    expect(other.locator("#runs")).to_contain_text("No runs yet")
