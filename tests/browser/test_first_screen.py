"""What a newcomer sees without scrolling, and Take a photo."""

import pytest
from playwright.sync_api import expect

from diet_core.data.dataset import breeds_dataset
from tests.browser.actions import disk_labels, expect_status, press, set_number, unlearn

pytestmark = pytest.mark.browser

LAPTOPS = [(1280, 720), (1366, 768), (1440, 900)]
IN_SIGHT = (
    "#purpose, #picker, #names, #lambda_hyp, #lambda_ot, #lambda_rep, #epochs, #unlearn, #status, "
    ".diet-player, .diet-verdict, [data-card=losses], .diet-disk"
)
# The controls whose middle, or whose left or right end, is under something else.
COVERED = """async () => {
  const covered = new Set();
  const controls = [...document.querySelectorAll("button, input, select, textarea, summary")]
    .filter((node) => node.checkVisibility({ opacityProperty: true, visibilityProperty: true })
      && !node.closest("[aria-hidden=true], .diet-picker, .visually-hidden"));
  for (let top = 0; top < document.documentElement.scrollHeight; top += 150) {
    scrollTo(0, top);
    await new Promise(requestAnimationFrame);
    for (const control of controls) {
      const { left, right, y, height } = control.getBoundingClientRect();
      for (const x of [left + 4, (left + right) / 2, right - 4]) {
        const above = document.elementFromPoint(x, y + height / 2);
        const wrapper = control.closest("label, .secondary-wrap") ?? control;
        // The player floats over the figures, which can be scrolled out from under it.
        if (above && !wrapper.contains(above) && !above.closest(".diet-player"))
          covered.add(`${control.outerHTML} under ${above.className}`);
      }
    }
  }
  return [...covered];
}"""


@pytest.mark.parametrize(("width", "height"), LAPTOPS)
def test_the_whole_story_fits_a_laptop(visit, width, height):
    page = visit(viewport={"width": width, "height": height})
    page.wait_for_selector("[data-card=losses] .js-line")
    parts = page.locator(IN_SIGHT).all()
    assert len(parts) == IN_SIGHT.count(",") + 1
    for part in parts:
        expect(part).to_be_in_viewport(ratio=1, timeout=1000)
    assert page.locator(".diet-disk .rim").bounding_box()["width"] >= 420
    assert dict(disk_labels(page)) == dict.fromkeys(breeds_dataset().classes, False)
    assert page.evaluate(COVERED) == []


def test_the_heatmaps_are_watched_with_the_player_and_only_shots_are_framed(visit):
    page = visit(viewport={"width": 1280, "height": 800}, color_scheme="dark")
    unchosen = page.locator("#picker [aria-pressed=false]").first
    for side in ("background-color", "border-top-color"):
        expect(unchosen).to_have_css(side, "rgba(0, 0, 0, 0)")
    page.wait_for_selector("[data-card=similarity] .hm")
    page.mouse.wheel(0, 5000)
    for part in ("[data-card=similarity] .diet-plot", "#stage .diet-player"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1, timeout=5000)


def test_nothing_is_covered_on_a_phone(visit):
    page = visit(viewport={"width": 390, "height": 664})
    assert dict(disk_labels(page)) == dict.fromkeys(breeds_dataset().classes, False)
    press(page, "More settings ▼")
    expect(page.locator("#seed")).to_be_visible()
    assert page.evaluate(COVERED) == []


def test_the_estimate_is_renewed_when_a_run_ends(visit):
    page = visit()
    set_number(page, "epochs", 3)
    expect(page.locator("#estimate")).to_contain_text("Takes up to")
    unlearn(page)
    expect(page.locator("#estimate")).to_contain_text("It is in the cache")


def test_a_thing_is_forgotten_from_the_webcam(visit):
    page = visit(permissions=["camera"])
    press(page, "Take a photo")
    page.wait_for_function("document.querySelector('video')?.videoWidth > 0")
    for count in (1, 2):
        press(page, "Take one")
        expect(page.locator("dialog img")).to_have_count(count)
    page.evaluate("window.track = document.querySelector('video').srcObject.getTracks()[0]")
    press(page, "Use the photos (2)")
    page.get_by_label("Concept", exact=True).fill("mug")
    assert page.evaluate("track.readyState") == "ended"
    unlearn(page)
    expect(page.locator(".diet-verdict h2")).to_contain_text("“mug”")


def test_without_a_webcam_the_phones_camera_opens(visit, birds):
    page = visit(reduced_motion="reduce")
    page.evaluate("Object.defineProperty(navigator, 'mediaDevices', {})")  # as over plain HTTP
    press(page, "Take a photo")
    for path in birds[:4]:
        with page.expect_file_chooser() as chooser:
            press(page, "Take one")
        assert chooser.value.element.get_attribute("capture") == "environment"
        chooser.value.set_files(path)
    press(page, "Use the photos (4)")
    expect(page.locator("#picker")).to_contain_text(
        "trains on the 2 framed ones, and is tested on 2 others"
    )
    press(page, "Unlearn")
    expect_status(page, "The concept has no name")
    page.get_by_label("Concept", exact=True).fill("bird")
    expect_status(page, "^Recording")
