"""The form and the recording, which need no model. The tests share one page."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, expect_status, open_tab, press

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
