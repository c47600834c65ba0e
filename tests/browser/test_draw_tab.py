import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, open_tab, press, set_number

pytestmark = pytest.mark.browser


def test_a_drawing_sharpens_through_a_reload_and_stays_when_stopped(page, hold):
    open_tab(page, "Draw")
    expect(page.locator("#examples img")).to_have_count(9)
    page.get_by_label("Remove a theme", exact=True).check()
    prompt = page.get_by_label("Prompt", exact=True)
    expect(prompt).to_have_value("a red teapot")
    choose(page, "Theme to remove", "my own")
    page.get_by_label("Phrases to remove").fill("red, blue")
    set_number(page, "steps", 999)
    press(page, "Draw it")
    board = page.locator("#drawing")
    expect(board).to_contain_text("less than or equal to 400")
    set_number(page, "steps", 400)
    prompt.fill("a <b>red</b> hen")
    hold.after(1)
    press(page, "Draw it")
    expect(board.locator("h3")).to_have_text("“a <b>red</b> hen”")
    earlier = board.locator("img").first.get_attribute("src")
    prompt.fill("")
    press(page, "Draw it")
    expect(board.get_by_role("alert")).to_contain_text("The prompt is empty")
    expect(board.get_by_role("button", name="Stop")).to_be_visible()

    page.reload()
    expect(page.get_by_label("Phrases to remove")).to_be_visible()
    hold.after(2)
    expect(board.locator("img").first).not_to_have_attribute("src", earlier)
    board.get_by_role("button", name="Stop").click()
    expect(board).to_contain_text("Stopped.")
    expect(board.locator("img")).to_have_count(3)
    with page.expect_download() as download:
        board.get_by_role("button", name="Your theme removed (k = 4)").click()
    assert np.load(download.value.path()).shape == (32,)
