"""The form and the recording, which need no model. The tests share one page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, expect_status, number, open_tab, press, set_number

pytestmark = pytest.mark.browser


@pytest.fixture
def page(page_without_model):
    open_tab(page_without_model, "Unlearn")
    page_without_model.wait_for_selector("#stage [data-card=disk] .point")
    return page_without_model


def test_hovering_shows_the_image_and_the_scrubber_goes_back(page):
    page.locator("#stage [data-card=disk] .trace:last-child .point").last.hover(force=True)
    expect(page.locator("#stage [data-card=disk] .diet-tip")).to_contain_text("Busemann value")
    expect(page.locator("#stage [data-card=disk] .diet-tip img")).to_be_visible()
    page.locator("#stage").get_by_label("Epoch shown").fill("0")
    expect(page.locator("#stage .diet-scores .forget_shots b")).to_have_text("100%")
    page.locator("#stage").get_by_label("Epoch shown").fill("2")
    expect(page.locator("#stage .diet-verdict h2")).to_have_text("Forgetting “pug”: epoch 2")
    expect(page.locator("#stage [data-card=similarity]")).to_contain_text("After epoch 2")


def test_no_time_is_promised_without_a_model(page):
    set_number(page, "epochs", 29)
    expect(page.locator("#estimate")).to_contain_text("until the model is there")


def test_nodes_stay_flat_over_many_updates(page):
    """Scrubbing redraws the disk, and every 10th update replaces the whole view."""
    count = page.evaluate(
        """async () => {
          const viewer = document.querySelector("#stage .diet-run").viewer;
          const counts = [];
          for (let update = 1; update <= 120; update++) {
            if (update % 10 === 0) viewer.show(structuredClone(viewer.view));
            viewer.player.pauseAt(update % 5);
            await new Promise((done) => setTimeout(done));
            if (update % 40) continue;
            await new Promise((done) => setTimeout(done, 2500)); // for the figures out of sight
            counts.push(document.querySelectorAll("*").length);
          }
          return counts;
        }"""
    )
    assert max(count) <= 1.01 * count[0]


def test_what_the_visitor_set_outlives_another_method_seed_and_preset(page):
    set_number(page, "epochs", 7)
    for thumbnail in page.locator(".diet-picker button").all()[:13]:
        thumbnail.click()
    page.get_by_text("Guarded", exact=True).click()
    expect(page.locator("#method-note")).to_contain_text("holds its look-alikes")
    page.get_by_text("Paper: all blocks").click()
    press(page, "More settings ▼")
    first = page.locator(".diet-picker img").first.get_attribute("alt")
    set_number(page, "seed", 4)
    expect(page.locator(".diet-picker img").first).not_to_have_attribute("alt", first)
    expect(page.locator(".diet-picker [aria-pressed=true]")).to_have_count(3)
    expect(number(page, "epochs")).to_have_value("7")
    press(page, "Link")
    link = page.get_by_label("Link", exact=True)
    for part in ("method=guarded", "depth=all", "shots=3&", "epochs=7&"):
        expect(link).to_have_value(re.compile(part))


def test_a_baselines_recipe_and_brake_follow_the_method_and_the_preset(page):
    brake = page.get_by_label("Brake", exact=True)
    if not brake.is_visible():
        press(page, "More settings ▼")
    page.get_by_text("Quick: the readout").click()
    released = page.locator("#recipe").get_by_label("released")
    page.get_by_text("Baselines", exact=True).click()
    for title, is_released in (("GS-LoRA", True), ("GA (LoRA)", False)):
        page.get_by_label("Other method").click()
        page.get_by_role("option", name=title, exact=True).click()
        expect(released).to_be_checked(checked=is_released)
    expect(brake).to_be_checked()
    page.get_by_text("Paper: all blocks").click()
    expect(released).to_be_checked()
    expect(brake).not_to_be_checked()


def test_an_uploaded_folder_of_classes_is_a_dataset(page, birds, tmp_path):
    for name, path in zip(["hen", "owl", "sea_gull"], birds, strict=False):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.webp").write_bytes(path.read_bytes())
    page.locator("#picture-upload input").last.set_input_files(tmp_path)
    expect(page.get_by_label("Names to keep")).to_have_value("owl, sea gull")
    choose(page, "Class to forget", "owl")
    expect(page.get_by_label("Names to keep")).to_have_value("hen, sea gull")


def test_a_hub_set_shows_its_terms_first(page):
    choose(page, "Pictures", "Oxford-IIIT Pet")
    expect(page.locator("#source-note")).to_contain_text("413 MB")
    press(page, "Unlearn")
    expect_status(page, "Press Download first")
