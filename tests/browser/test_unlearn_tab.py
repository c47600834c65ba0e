import re
import zipfile

import pytest
from playwright.sync_api import expect

from diet_core import load_run
from diet_core.data.dataset import breeds_dataset
from tests.browser.actions import (
    DOTS,
    choose,
    expect_status,
    open_tab,
    press,
    set_number,
    unlearn,
)

pytestmark = [pytest.mark.browser, pytest.mark.real_model]


def test_unlearn_is_seen_to_happen_and_by_this_visitor_alone(visit, tmp_path):
    page = visit()
    other = visit()
    expect_status(page, "^Recording")
    heatmaps = page.locator("[data-card=similarity]").bounding_box()
    assert heatmaps["y"] + heatmaps["height"] < 2 * 900
    set_number(page, "lambda_hyp", 31)  # a run that no other test has left in the cache
    press(page, "Unlearn")
    expect(page.locator(".diet-verdict h2").first).to_contain_text("Forgetting")
    seen = set()
    while not page.inner_text("#status").startswith("Finished"):
        assert page.inner_text("#status").startswith(
            ("Training", "Measuring", "Playing", "Finished")
        )
        curve = page.get_attribute("[data-card=losses] .js-line", "d")
        seen.add((page.evaluate(DOTS), curve))
        page.wait_for_timeout(100)
    assert min(len(set(each)) for each in zip(*seen, strict=True)) >= 3
    expect(page.locator("#stage .diet-verdict")).to_contain_text("no longer names “pug”")
    expect_status(other, "^Recording")

    with page.expect_download() as download:
        press(page, "Whole run (.zip)")
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    assert load_run(tmp_path).after.forget_shots == 0
    report = visit((tmp_path / "report.html").as_uri(), offline=True)
    assert report.evaluate(DOTS) == page.evaluate(DOTS)


def test_stop_keeps_a_partial_run_and_the_page_works_on(page):
    press(page, "More settings ▼")
    page.get_by_label("Brake").uncheck()
    set_number(page, "epochs", 200)
    press(page, "Unlearn")
    expect_status(page, "^Training")
    names = page.get_by_label("Names to keep")
    typed = names.input_value()
    names.fill("")
    press(page, "Unlearn")  # which is refused, and leaves the run alone
    expect(page.locator("#status ~ [role=alert]")).to_contain_text("name")
    press(page, "Stop")
    names.fill(typed)
    expect_status(page, r"^Stopped: 1?\d?\d epochs?")
    set_number(page, "epochs", 2)
    set_number(page, "seed", 3)
    unlearn(page)
    expect(page.locator("#stage .diet-remarks")).to_contain_text("Forgetting failed")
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
    expect(page.get_by_label("Names to keep")).to_be_empty()
    press(page, "Unlearn")
    expect_status(page, "The concept has no name")

    page.get_by_label("Concept", exact=True).fill("bird")
    (tmp_path / "names.txt").write_text(f"BIRD\r\n<b>flag</b>\r\n{markup}", encoding="utf-16")
    page.locator("#names-upload input").set_input_files(tmp_path / "names.txt")
    expect(page.locator("#understood")).to_contain_text(f"2 names: <b>flag</b> · {markup}")
    page.locator(".diet-picker button").first.click()
    unlearn(page)
    expect(page.locator("#stage .diet-summary")).to_contain_text("2 shots")
    expect(page.locator("#stage .diet-scores .retained")).to_contain_text("not measured")
    expect(page.locator("#stage [data-card=disk]")).to_contain_text("<b>flag</b>")


def test_a_trial_belongs_to_its_run(page):
    press(page, "Try a picture")
    page.locator("#trial input").set_input_files(breeds_dataset().images_of("pug")[0].path)
    likeliest = page.locator("#trial figure img + b")
    expect(likeliest.first).to_contain_text("pug")
    expect(likeliest.last).not_to_contain_text("pug")
    unlearn(page)
    expect(likeliest).to_have_count(0)
    page.locator("#stage").get_by_label("On show").select_option("recording")
    expect(likeliest).to_have_count(2)


def test_guarded_forgets_two_concepts_and_then_a_third(page):
    page.get_by_text("Guarded", exact=True).click()
    press(page, "Several concepts ▼")
    choose(page, "Also forget", "bengal")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Names to keep")).not_to_have_value(re.compile("bengal"))
    unlearn(page)
    expect(page.locator("#method-note")).to_contain_text("holds its look-alikes")

    page.locator(".token-remove").first.click()
    choose(page, "Class to forget", "persian")
    page.get_by_label("Go on from").select_option(index=1)
    unlearn(page)
    expect(page.locator("#stage .diet-verdict h2")).to_have_text(
        re.compile("(no longer|seldom) names “persian”.*“pug”.*“bengal”")
    )
    expect(page.get_by_role("button", name="Several concepts: goes on from a run")).to_be_visible()

    open_tab(page, "Audit")
    expect(page.get_by_label("Concept of the run").locator(":checked")).to_contain_text(
        "every concept"
    )
    press(page, "Run the audit")
    naming = page.locator("[data-card=findings] tr", has_text="Is the name gone?")
    expect(naming).to_contain_text(["persian", "pug", "bengal"])
