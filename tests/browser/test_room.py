"""An instructor and three students go through a lesson and both rounds, on the real model."""

import csv
import re

import pytest
from playwright.sync_api import expect

from app.room.register import Register
from benchmarks.load.running import instructors_key, running_app
from benchmarks.quality.challenge import points
from diet_core import Settings
from diet_core.course.lessons import LESSONS
from diet_core.utils.paths import cache_folder
from tests.browser import actions
from tests.browser.actions import expect_tab, open_tab, press
from tests.browser.driving import watched_pages

pytestmark = pytest.mark.browser

RISES, HOLDS, COLLAPSES = LESSONS["first-run"].options
NICKNAME = "<img src=x onerror=f()>"
JOINED = ".diet-challenge h2"


def predict(page, option):
    page.locator(".diet-guess:visible").get_by_text(option, exact=True).click()
    expect(page.locator(".diet-prediction:visible")).to_contain_text(f"Counted: “{option}”")


def hand_in(page, method):
    press(page, "Set it up in the Unlearn tab")
    expect(page.locator("#messages")).to_contain_text("The link is filled in")
    page.locator("#family").get_by_text(method, exact=True).click()
    expect(page.locator("#estimate")).to_contain_text("Forgets “birman”")
    press(page, "Unlearn")
    actions.expect_status(page, "^Finished")
    page.locator("#room-bar").get_by_role("button", name="Hand in the run on show").click()
    expect(page.locator("#room-bar")).to_contain_text("Your entry scores")


def search(page, edit, query):
    page.get_by_label("Edit", exact=True).select_option(label=edit)
    page.locator("#room").get_by_label("Query").fill(query)
    press(page, "Search")
    expect(page.locator("[data-card=attempt] h3")).to_contain_text(query)


@pytest.mark.real_model
def test_a_live_class(chromium, tmp_path):
    (cache_folder() / "features").mkdir(parents=True, exist_ok=True)
    (tmp_path / "features").symlink_to(cache_folder() / "features")
    hosting = {"DIET_ROOM": "1", "GRADIO_SERVER_NAME": "127.0.0.1", "DIET_CACHE": str(tmp_path)}
    with (
        running_app(output=tmp_path / "output", **hosting) as (address, _),
        watched_pages(chromium, address) as visit,
    ):
        still = {"reduced_motion": "reduce"}
        key = instructors_key(tmp_path / "output")
        instructor = visit(f"{address}/#key={key}", "#join-address", **still)
        assert key not in instructor.url
        first = visit(ready=JOINED, **still)
        second = visit(f"{address}/#key=wrong", JOINED, **still)
        phone = visit(ready=JOINED, viewport={"width": 390, "height": 800}, **still)
        expect(second.locator("#messages")).to_contain_text("not this class's key")
        expect(second.locator(".diet-projector")).to_be_hidden()
        phone.get_by_label("Nickname").fill(NICKNAME)
        press(phone, "Save")
        expect(instructor.locator("[data-card=nicknames] td").first).to_have_text(NICKNAME)

        expect(instructor.locator("#messages")).to_have_text("")

        press(instructor, "1. Make it forget")
        for page, option in ((first, RISES), (second, HOLDS), (phone, HOLDS)):
            expect_tab(page, "Learn")
            predict(page, option)
        another_tab = first.context.new_page()
        another_tab.goto(address)
        predict(another_tab, COLLAPSES)
        another_tab.close()
        expect(instructor.locator("#present")).to_have_text("3 students are here")
        expect(instructor.locator("#predicted")).to_have_text("3 have predicted")
        expect(instructor.locator(".diet-tally b")).to_have_count(0)
        press(instructor, "Reveal the predictions")
        for page in (instructor, phone):
            page.reload()
            expect(page.locator(".diet-tally:visible b")).to_have_text(["0", "2", "1"])
        expect(phone.get_by_label(HOLDS)).to_be_checked()
        press(instructor, "Hide, and ask again")
        expect(instructor.locator("#predicted")).to_have_text("0 have predicted")
        expect(phone.locator(".diet-prediction:visible")).to_contain_text("new vote")
        predict(phone, HOLDS)  # which is ticked already
        press(instructor, "Run it")
        expect(instructor.locator(".diet-tally:visible b")).to_have_text(["0", "1", "0"])
        expect(instructor.locator(".diet-tally small").nth(1)).to_have_text("first vote: 2")
        expect(instructor.locator("#room .diet-explanation h3")).to_contain_text(HOLDS)
        expect(instructor.locator(".diet-tally .answer span")).to_have_text(f"✓ {HOLDS}")

        second.get_by_label("Follow the class").uncheck()
        press(instructor, "Hide it")
        instructor.get_by_label("Breed").select_option("birman")
        expect(first.locator(".diet-challenge")).to_contain_text("forget “birman”")
        hand_in(first, "DIET")
        hand_in(phone, "Guarded")
        expect_tab(second, "Learn")
        register = Register.model_validate_json((tmp_path / "classes/class-1.json").read_bytes())

        rows = {
            name: instructor.locator("[data-card=board] tr", has_text=name).locator("td")
            for name in ("DIET", "Guarded")
        }
        for name, cells in rows.items():
            score = points("birman", Settings(method=name.lower()), tuple(register.seeds))
            assert score < 85
            expect(cells.nth(3)).to_have_text(f"{score:.1f}")

        press(instructor, "Get it back")
        second.get_by_label("Follow the class").check()
        expect(second.get_by_label("Edit", exact=True)).to_be_visible()
        search(second, "Student 2: DIET", "birman")
        expect(second.locator("#attempt-status")).to_contain_text("You broke it")
        search(phone, f"{NICKNAME}: Guarded", "a cat")
        expect(rows["DIET"].nth(7)).to_have_text("Broken by Student 3 with “birman”")
        expect(rows["Guarded"].nth(7)).to_have_text("Nobody else has tried it")
        phone.reload()
        expect(phone.locator("#attempt-status")).to_contain_text("It holds against this query")
        expect(phone.locator("#room").get_by_label("Query")).to_have_value("a cat")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390

        press(instructor, f"Nickname of {NICKNAME}")
        expect(phone.locator("[data-card=board]")).to_contain_text("Student 1 (you)")
        with instructor.expect_download() as download:
            press(instructor, "Board (.csv)")
        with download.value.path().open(encoding="utf-8-sig") as saved:
            assert {row["edit"]: row["query"] for row in csv.DictReader(saved)} == {
                "DIET": "birman",
                "Guarded": "",
                "": "",  # whoever broke it has points, but no entry
            }
        instructor.on("dialog", lambda dialog: dialog.accept())
        press(instructor, "End the class")
        expect(phone.locator(JOINED)).to_have_text("Welcome")
        assert not list(tmp_path.glob("classes/*.json"))


def test_without_a_room_the_page_shows_none_of_it(page):
    open_tab(page, "Learn")
    page.locator(".diet-guess:visible label").first.click()
    assert not re.search("Room|the class|ickname|Counted", page.locator("body").inner_text())
    assert page.evaluate("localStorage.getItem('diet-lab-member')") is None
