import pytest
from playwright.sync_api import expect

from tests.browser.actions import expect_status, open_tab, press

pytestmark = pytest.mark.browser


def test_methods_are_compared_and_one_is_audited(visit, address):
    # Runs that no other test has left in the cache, since cached ones would come first.
    page = visit(f"{address}/#pictures=breeds&per_class=4")
    expect(page.locator("#messages")).to_contain_text("filled in")
    other = visit()
    open_tab(page, "Compare")
    expect(page.locator("#runs")).to_contain_text("No runs yet")
    for box in page.locator("#methods input").all():
        box.set_checked(box.get_attribute("name") in ("diet", "gs-lora", "null-space"))
    press(page, "Compare methods")
    expect(page.locator("#comparison")).to_contain_text("Finished 3 runs", timeout=180_000)
    rows = page.locator("[data-card=runs-0] tbody tr")
    expect(rows).to_have_count(3)
    scores = [int(row.locator("td").nth(4).inner_text()) for row in rows.all()]
    assert scores == sorted(scores, reverse=True)
    expect(page.locator("[data-card=trade-off] .legendtext")).to_have_count(3)
    expect(page.locator("[data-card=verdict] .diet-caption")).to_contain_text(
        ["DIET", "Null space"]
    )

    page.get_by_label("Right run").select_option(index=1)
    expect(page.locator("#right [data-card=verdict]")).to_contain_text("GS-LoRA")
    page.locator("#methods input[name=gs-lora]").uncheck()
    press(page, "Compare 1 to 16 shots")
    expect(page.locator("[data-card=shots] .legendtext")).to_contain_text(["DIET"])
    expect(page.locator("[data-card=shots] .point")).to_have_count(10)
    expect(page.locator("[data-card=shots]")).to_be_in_viewport()
    with page.expect_download():
        press(page, "Download run 3: Null space")
    press(page, "Remove run 3: Null space")
    expect(rows).to_have_count(2)

    press(page, "Show run 1: DIET")
    expect(page.locator("#stage .diet-summary")).to_contain_text("DIET")
    expect_status(page, "^Finished")

    open_tab(page, "Audit")
    shown = page.locator("#audited").get_by_label("On show")
    expect(shown.locator(":checked")).to_contain_text("1: DIET, “pug”")
    page.get_by_label("Your own wordings").fill("<b>sparrow</b>")
    press(page, "Run the audit")
    findings = page.locator("[data-card=findings]")
    expect(findings.locator("tr", has_text="Is the name gone?")).to_contain_text("at most 5.0%")
    expect(findings).to_contain_text("legal sense")
    expect(page.locator("[data-card=search] img").first).to_be_visible()
    expect(page.locator("[data-card=wordings]")).to_contain_text("<b>sparrow</b>")

    open_tab(page, "Unlearn")
    page.go_back()
    expect(findings).to_be_visible()
    shown.select_option(index=0)
    expect(findings).to_have_count(0)

    open_tab(other, "Compare")
    expect(other.locator("#runs")).to_contain_text("No runs yet")
