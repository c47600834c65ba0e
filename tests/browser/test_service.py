import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.actions import expect_status, open_tab, press

pytestmark = [pytest.mark.browser, pytest.mark.real_model]


def test_a_concept_is_muted_tried_as_a_service_and_audited(visit):
    page = visit(reduced_motion="reduce")
    press(page, "Try a search")
    press(page, "Search")
    rankings = page.locator("[data-card=service] h4")
    expect(rankings).to_contain_text(["8 of 8", "8 of 8", "8 of 8"])

    page.locator(".diet-switch").get_by_text("Mute").click()
    expect(page.locator("#lambda_hyp")).to_be_hidden()
    page.locator("#spare").get_by_role("textbox").fill("pug nose")
    press(page, "Unlearn")
    expect_status(page, "^Finished")
    expect(rankings).to_have_count(0)
    page.get_by_label("Query", exact=True).fill("<b>a sleepy pug</b>")
    press(page, "Search")
    expect(page.locator("#service")).to_contain_text("“<b>a sleepy pug</b>” is muted.")
    expect(rankings.nth(1)).to_contain_text(re.compile("old index: [0-2] of 8"))
    press(page, "Nearby queries")
    expect(page.locator("[data-card=neighbours] tr", has_text="pug nose")).to_contain_text("Works")

    open_tab(page, "Audit")
    for box in page.locator("#checks input").all():
        box.set_checked(box.get_attribute("name") in ("tagging", "existing_index"))
    press(page, "Run the audit")
    with page.expect_download() as download:
        press(page, "Download the audit (.json)")
    checks = json.loads(download.value.path().read_bytes())["checks"]
    statuses = {check["name"]: check["status"] for check in checks}
    assert statuses == {"tagging": "pass", "existing_index": "pass"}
