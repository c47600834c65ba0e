"""The form and the recording, which need no model. The tests share one page."""

import re

import pytest
from playwright.sync_api import expect

from app.tabs.widgets import TOUR
from tests.browser.actions import choose, expect_status, number, open_tab, press, set_number

pytestmark = pytest.mark.browser


@pytest.fixture
def page(page_without_model):
    open_tab(page_without_model, "Unlearn")
    page_without_model.wait_for_selector("#stage .mark")
    return page_without_model


def test_hovering_shows_the_image_and_the_scrubber_goes_back(page):
    stage = page.locator("#stage")
    stage.locator(".mark.heldout").last.hover()
    expect(stage.locator("[data-card=disk] .diet-tip")).to_contain_text("Epoch 8: called")
    stage.locator(".mark.shot").last.dispatch_event("pointermove")
    tip = stage.locator("[data-card=disk] .diet-tip")
    expect(tip).to_contain_text(re.compile(r"Busemann.*\d\.\d{3} to pug.*to its target", re.S))
    expect(tip.locator("img")).to_be_visible()
    expect(stage.locator(".targets")).to_have_attribute("d", "")
    press(page, "Targets")
    assert stage.locator(".targets").get_attribute("d").count("M") == 16
    stage.get_by_label("Epoch shown").fill("0")
    expect(stage.locator(".diet-scores .shot b")).to_have_text("100%")
    expect(stage.locator(".mark.heldout.misnamed")).to_have_count(0)
    stage.get_by_label("Epoch shown").fill("2")
    expect(stage.locator(".diet-verdict h2")).to_have_text("Forgetting “pug”: epoch 2")
    expect(stage.locator("[data-card=similarity]")).to_contain_text("After epoch 2")


def test_the_tour_points_at_each_part_and_plays_the_recording(page):
    press(page, "New here? Take the tour")
    for step in TOUR:
        expect(page.get_by_label("Tour", exact=True)).to_contain_text(step["text"])
        expect(page.locator(step["target"])).to_have_class(re.compile("diet-toured"))
        if step.get("playback") == "rewind":
            expect(page.locator("#stage .diet-epoch")).to_contain_text("Epoch 0")
        press(page, "End the tour" if step is TOUR[-1] else "Next")
    expect(page.locator(".diet-toured")).to_have_count(0)


def test_no_time_is_promised_without_a_model(page):
    set_number(page, "epochs", 29)
    expect(page.locator("#estimate")).to_contain_text("until the model is there")


def test_nodes_stay_flat_over_many_updates(page):
    def nodes_after_scrubbing():
        for epoch in range(24):
            page.locator("#stage").get_by_label("Epoch shown").fill(str(epoch % 5))
        for _ in range(4):
            press(page, "Targets")
        page.wait_for_timeout(2000)  # for the figures out of sight
        return page.locator("*").count()

    count = [nodes_after_scrubbing() for _ in range(3)]
    assert max(count) <= 1.01 * count[0]


def test_what_the_visitor_set_outlives_another_method_seed_and_preset(page):
    set_number(page, "epochs", 7)
    for thumbnail in page.locator(".diet-picker button").all()[:13]:
        thumbnail.click()
    page.get_by_text("Guarded", exact=True).click()
    expect(page.locator("#method-note")).to_contain_text("Detects pictures of the concept")
    press(page, "More settings ▼")
    choose(page, "Depth", "Paper: all blocks")
    first = page.locator(".diet-picker img").first.get_attribute("alt")
    set_number(page, "seed", 4)
    expect(page.locator(".diet-picker img").first).not_to_have_attribute("alt", first)
    expect(page.locator(".diet-picker [aria-pressed=true]")).to_have_count(3)
    expect(number(page, "epochs")).to_have_value("7")
    expect(number(page, "shots")).to_have_value("3")
    set_number(page, "shots", 5)
    expect(page.locator(".diet-picker [aria-pressed=true]")).to_have_count(5)


def test_a_baselines_recipe_and_brake_follow_the_method_and_the_preset(page):
    brake = page.get_by_label("Brake", exact=True)
    if not brake.is_visible():
        press(page, "More settings ▼")
    choose(page, "Depth", "Quick: the readout")
    released = page.locator("#recipe").get_by_label("released")
    page.get_by_text("Baselines", exact=True).click()
    for title, is_released in (("GS-LoRA", True), ("GA (LoRA)", False)):
        page.get_by_label("Other method").click()
        page.get_by_role("option", name=title, exact=True).click()
        expect(released).to_be_checked(checked=is_released)
    expect(brake).to_be_checked()
    choose(page, "Depth", "Paper: all blocks")
    expect(released).to_be_checked()
    expect(brake).not_to_be_checked()


def test_an_uploaded_folder_of_classes_is_a_dataset(page, birds, tmp_path):
    for name, path in zip(["hen", "owl", "sea_gull"], birds, strict=False):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.webp").write_bytes(path.read_bytes())
    page.locator("#picture-upload input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.get_by_label("Names to keep")).to_have_value("owl, sea gull")
    choose(page, "Class to forget", "owl")
    expect(page.get_by_label("Names to keep")).to_have_value("hen, sea gull")


def test_a_hub_set_shows_its_terms_first(page):
    choose(page, "Pictures", "Oxford-IIIT Pet")
    expect(page.locator("#source-note")).to_contain_text("413 MB")
    press(page, "Unlearn")
    expect_status(page, "Press Download first")


def test_one_click_sets_up_the_papers_run(page):
    depth = page.get_by_label("Depth", exact=True)
    if not depth.is_visible():
        press(page, "More settings ▼")
    press(page, "Reset to the method's defaults")
    expect(depth).to_have_value("Quick: the readout")
    press(page, "Set up as in the paper")
    expect(depth).to_have_value("Paper: all blocks")
