import re

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, expect_status, open_tab, press, set_number, unlearn

pytestmark = pytest.mark.browser


def test_stop_keeps_a_partial_run_and_the_page_works_on(page, hold):
    press(page, "More settings ▼")
    page.get_by_label("Brake").uncheck()
    choose(page, "Depth", "Paper: all blocks")  # which is drawn as it trains
    set_number(page, "epochs", 200)
    hold.after(5)
    press(page, "Unlearn")
    expect_status(page, "^Training: 3 of 200")
    names = page.get_by_label("Names to keep")
    typed = names.input_value()
    names.fill("")
    press(page, "Unlearn")  # which is refused, and leaves the run alone
    expect(page.locator("#status ~ [role=alert]")).to_contain_text("name")
    press(page, "Stop")
    names.fill(typed)
    expect_status(page, "^Stopped: [34] epochs")
    hold.release()
    set_number(page, "epochs", 2)
    set_number(page, "seed", 3)
    unlearn(page)
    expect(page.locator("#stage .diet-remarks")).to_contain_text(re.compile("failed|never recog"))
    expect(page.locator("#stage .diet-summary")).to_contain_text("seed 3")


def test_own_images_and_names_stay_text(page, birds, tmp_path):
    markup = "<img src=x onerror=boom()>${boom()}"
    files = [
        {"name": f"{markup}{i}.JPG", "buffer": path.read_bytes()}
        for i, path in enumerate(birds[:3])
    ]
    files += [{"name": name, "buffer": b"x"} for name in ("._1.jpg", "broken.png")]
    page.locator("#picture-upload input").first.set_input_files(
        [f | {"mimeType": ""} for f in files]
    )
    expect(page.locator(".diet-skipped")).to_contain_text("broken.png")
    expect(page.get_by_label("Names to keep")).to_have_value(re.compile("^book, bottle"))
    press(page, "Unlearn")
    expect_status(page, "The concept has no name")

    page.get_by_label("Concept", exact=True).fill("bird")
    (tmp_path / "names.txt").write_text(f"BIRD\r\n<b>flag</b>\r\n{markup}", encoding="utf-16")
    page.locator("#names-upload input").set_input_files(tmp_path / "names.txt")
    expect(page.locator("#understood")).to_contain_text(f"2 names: <b>flag</b> · {markup}")
    page.locator(".diet-picker button").first.click()
    unlearn(page)
    expect(page.locator("#stage .diet-summary")).to_contain_text("2 shots")
    expect(page.locator("#stage .diet-scores .check")).to_contain_text("Built-in drawings")
    expect(page.locator("#stage [data-card=disk]")).to_contain_text("<b>flag</b>")


def test_guarded_forgets_two_concepts_and_then_a_third(page):
    page.get_by_text("Guarded", exact=True).click()
    press(page, "Several concepts ▼")
    choose(page, "Also forget", "bengal")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Names to keep")).not_to_have_value(re.compile("bengal"))
    unlearn(page)
    expect(page.locator("#method-note")).to_contain_text("Detects pictures of the concept")

    page.locator(".token-remove").first.click()
    choose(page, "Class to forget", "persian")
    page.get_by_label("Go on from").select_option(index=1)
    unlearn(page)
    expect(page.locator("#stage .diet-remarks")).to_contain_text(
        re.compile("“persian”.*“pug”.*“bengal”")
    )
    expect(page.get_by_role("button", name="Several concepts: goes on from a run")).to_be_visible()

    open_tab(page, "Audit")
    expect(page.get_by_label("Concept of the run").locator(":checked")).to_contain_text(
        "every concept"
    )
    press(page, "Run the audit")
    naming = page.locator("[data-card=findings] tr", has_text="Is the name gone?")
    expect(naming).to_contain_text(["persian", "pug", "bengal"])
