import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, open_tab, set_number

pytestmark = pytest.mark.browser

PRESENCE = "document.querySelector('[data-card=presence] .diet-canvas').data[0].z"


def test_the_heatmap_follows_the_sliders_and_a_theme_is_searched(page, birds, tmp_path):
    for place, path in enumerate(birds[:10]):  # the built-in collection takes long to encode
        folder = tmp_path / ("hen" if place < 5 else "owl")
        folder.mkdir(exist_ok=True)
        (folder / path.name).write_bytes(path.read_bytes())
    page.locator("#picture-upload input[webkitdirectory]").set_input_files(tmp_path)
    expect(page.get_by_label("Names to keep")).to_have_value("owl")
    open_tab(page, "Subspaces")
    board = page.locator("#subspaces")
    search = page.locator("[data-card=phrase]")
    set_number(page, "subspace-directions", 4)
    expect(board).to_contain_text("λ = 0.5 and k = 4,")
    expect(search).to_contain_text("Adjectives removed")
    page.get_by_label("noun", exact=True).check()
    expect(search).to_contain_text("Nouns removed")
    expect(search.locator("img")).to_have_count(32)
    page.wait_for_selector("[data-card=presence] .hm")
    first = page.evaluate(PRESENCE)
    page.evaluate("document.body.classList.add('dark')")
    expect(board.locator(".heatmap-label text").last).to_have_css("fill", "rgb(68, 68, 68)")

    set_number(page, "subspace-contrast", 0.2)
    set_number(page, "subspace-directions", 1000)
    expect(board).to_contain_text("λ = 0.2 and k = 31")
    expect(board).to_contain_text("no room for a larger k")
    page.wait_for_function(f"(first) => {PRESENCE}[0][0] > first[0][0]", arg=first)

    choose(page, "Theme", "my own")
    expect(board).to_contain_text("The theme has no phrases")
    phrases = page.get_by_label("Your own theme's phrases")
    phrases.fill("<b>crimson</b>, <B>CRIMSON</B>")
    expect(search).to_contain_text("Your theme removed (k = 24)")
    choose(page, "Theme", "colours")
    expect(search).to_contain_text("Colours removed")
    page.reload()
    expect(search).to_contain_text("Colours removed")
    expect(phrases).to_have_value("<b>crimson</b>, <B>CRIMSON</B>")
