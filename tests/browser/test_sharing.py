"""Links, live lessons, and visitors who lose their connection."""

import re
import time

import pytest
from playwright.sync_api import expect

from diet_core.lessons.recordings import recorded_seed
from tests.browser.actions import expect_status, press, set_number, unlearn
from tests.page_client import PageClient

pytestmark = [pytest.mark.browser, pytest.mark.real_model]


def test_a_live_lesson_leads_to_a_run_whose_link_repeats_it(visit, address):
    onlooker = PageClient(address)
    while onlooker.call("readiness")["state"] == "running":  # until then, lessons are recordings
        time.sleep(0.5)
    page = visit(f"{address}/#lesson=5", ready="[data-card=task] img")
    expect(page.locator("#prediction")).to_contain_text("Gradient ascent")
    press(page, "Run it")
    page.locator("#lesson").get_by_role("button", name="Stop").click()
    expect(page.locator("#lesson-status")).to_have_text("Stopped.")

    page.evaluate("location.hash = 'lesson=3'")
    expect(page.locator("#prediction")).to_contain_text("ε = 0.5")
    press(page, "Run it")
    expect(page.locator("#lesson-status")).to_contain_text("with the real model")
    page.get_by_role("link", name="Random targets").click()
    expect(page.locator("#address")).to_contain_text(f"Seed: {recorded_seed()}, Targets: random")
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
    expect(page.locator("#address")).to_contain_text("Your pictures and names stay")
    expect(page.get_by_label("Names to keep")).to_have_value("bengal, <b>fruit</b> & more")
    press(page, "Bring my form back")
    expect(page.locator("#epochs input[type=number]")).to_have_value("4")

    other = visit(link)
    expect(other.get_by_label("Names to keep")).to_have_value("bengal, <b>fruit</b> & more")
    unlearn(other)
    expect_status(other, "from the cache")
    other.evaluate("location.hash = 'epochs=999'")
    expect(other.locator("#address")).to_contain_text("epochs cannot be '999'")
    expect(other.locator("#epochs input[type=number]")).to_have_value("4")


def cut_short_if_it_names_a_job(route):
    answer = route.fetch()
    route.fulfill(response=answer, body=answer.text().partition('"job"')[0])


def drop_the_answer(route):
    route.fetch()
    route.abort("connectionreset")


def test_lost_wifi_loses_nothing(visit, address):
    page = visit("data:text/html,blank", ready="body")
    page.route("**/gradio_api/run/*", cut_short_if_it_names_a_job)
    page.goto(f"{address}/#pictures=breeds&epochs=40&brake=false")
    expect(page.locator("#epochs input[type=number]")).to_have_value("40")
    page.wait_for_selector("[data-card=disk] .point")
    assert "[native code]" in page.evaluate("window.fetch.toString()")
    assert page.evaluate("window.fetch.name") == "fetch"  # a bound copy looks native too
    page.evaluate("window.isSamePage = true")
    press(page, "Unlearn")
    expect_status(page, "does not answer")
    page.unroute_all(behavior="wait")
    expect_status(page, "^(Playing|Finished)")

    # The connection drops after the server has got an event, and before any answer.
    page.route("**/gradio_api/run/*", drop_the_answer)
    names = page.get_by_label("Names to keep")
    with page.expect_event("requestfailed"):
        names.fill("flag")
    page.context.set_offline(True)
    page.unroute_all(behavior="wait")
    names.press_sequentially(", fruit")
    page.context.set_offline(False)
    expect(page.locator("#understood")).to_have_text("Understood 2 names: flag · fruit")

    set_number(page, "epochs", 41)
    page.context.set_offline(True)
    press(page, "Unlearn")
    expect_status(page, "does not answer")
    page.context.set_offline(False)
    expect_status(page, "^Training")
    page.context.set_offline(True)
    expect_status(page, "does not answer")
    page.context.set_offline(False)
    # With cold caches, the playback can end before the measuring does.
    expect_status(page, "^(Playing|Finished:) 41 epochs")
    assert page.evaluate("window.isSamePage")
