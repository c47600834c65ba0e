"""Links, and visitors who lose their connection."""

import re

import pytest
from playwright.sync_api import expect

from app.tabs.form import OWN
from diet_core.course.recordings import recorded_seed
from diet_core.io.link import Link
from tests.browser.actions import expect_status, press, set_number, unlearn

pytestmark = pytest.mark.browser


def test_a_lesson_leads_to_a_run_whose_link_repeats_it(visit, address):
    page = visit(f"{address}/#lesson=3", ready="[data-card=task] img")
    expect(page.locator(".diet-guess:visible")).to_contain_text("ε = 0.5")
    press(page, "Run it")
    page.get_by_role("link", name="Random targets").click()
    expect(page.locator("#messages")).to_contain_text(f"Seed: {recorded_seed()}, Targets: random")
    expect(page.get_by_label("Class to forget")).to_have_value("pug")
    page.get_by_label("Names to keep").fill("bengal, <b>fruit</b> & more")
    set_number(page, "epochs", 4)
    unlearn(page)
    press(page, "Link")
    expect(page.get_by_label("Link", exact=True)).to_have_value(
        re.compile(f"seed={recorded_seed()}.*targets=random")
    )

    link = page.get_by_label("Link", exact=True).input_value()
    page.go_back()
    page.get_by_role("link", name="ε = 0.001").click()
    expect(page.locator("#messages")).to_contain_text("Your pictures and names stay")
    expect(page.get_by_label("Names to keep")).to_have_value("bengal, <b>fruit</b> & more")
    press(page, "Bring my form back")
    expect(page.locator("#epochs input[type=number]")).to_have_value("4")

    other = visit(link)
    expect(other.get_by_label("Names to keep")).to_have_value("bengal, <b>fruit</b> & more")
    unlearn(other)
    expect_status(other, "from the cache")
    other.evaluate("location.hash = 'epochs=999'")
    expect(other.locator("#messages")).to_contain_text("epochs cannot be '999'")
    expect(other.locator("#epochs input[type=number]")).to_have_value("4")


def test_a_links_request_for_pictures_goes_once_they_are_there(visit, address, birds):
    link = Link(source=OWN, concepts=("bird",))
    page = visit(f"{address}/{link}", ready="#messages :text('first upload some of “bird”')")
    page.locator("#picture-upload input").first.set_input_files(birds[:4])
    expect(page.locator("#picker img")).to_have_count(4)
    expect(page.locator("#messages")).to_have_text("")
    expect(page.get_by_label("Concept", exact=True)).to_have_value("bird")


def test_links_in_quick_succession_each_get_their_answer_also_after_a_failed_one(visit):
    page = visit(reduced_motion="reduce")
    follow_two = """async ([pause, epochs]) => {
      location.hash = "lesson=3";
      await new Promise((resolve) => setTimeout(resolve, pause));
      location.hash = `epochs=${epochs}`;
    }"""

    def fail_the_link(route):
        route.abort() if "epochs=39" in route.request.post_data else route.continue_()

    page.route("**/queue/join*", fail_the_link)
    with page.expect_event("requestfailed"):
        page.evaluate("location.hash = 'epochs=39'")
    for epochs, pause in enumerate([0, 10, 30, 100], 40):
        page.evaluate(follow_two, [pause, epochs])
        expect(page.locator("#messages")).to_contain_text(f"Epochs: {epochs}")
        expect(page.locator("#epochs input[type=number]")).to_have_value(str(epochs))


def drop_the_answer(route):
    route.fetch()
    route.abort("connectionreset")


def test_lost_wifi_loses_nothing(visit, address, birds, hold):
    page = visit(f"{address}/#pictures=breeds&epochs=40&brake=false")
    expect(page.locator("#epochs input[type=number]")).to_have_value("40")
    hold.after(5)
    press(page, "Unlearn")
    expect_status(page, "^Training")
    page.context.set_offline(True)
    hold.release()
    expect(page.locator("#messages")).to_contain_text("does not answer")
    page.get_by_label("Names to keep").fill("flag")
    press(page, "Unlearn")
    page.get_by_label("Names to keep").press_sequentially(", fruit")
    with page.expect_event("load"):  # Gradio's own doing
        page.context.set_offline(False)
    expect_status(page, "^(Playing|Finished:) 40 epochs")
    expect(page.locator("#understood")).to_have_text("2 names: flag · fruit")

    page.route("**/lab/do", drop_the_answer, times=1)
    page.route("**/lab/upload/**", drop_the_answer, times=1)
    page.locator("#picture-upload input").first.set_input_files(birds[:3])
    expect(page.locator("#picker img")).to_have_count(3)
    expect(page.get_by_label("Concept", exact=True)).to_be_visible()
