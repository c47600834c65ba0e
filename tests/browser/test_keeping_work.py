"""Work through reloads, Back and restarts, on servers with a small model."""

import re
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import Error, expect

from benchmarks.load.running import running_app
from tests.browser.actions import (
    DOTS,
    choose,
    expect_status,
    expect_tab,
    form_is_saved,
    number,
    open_tab,
    press,
    runs_listed,
    set_number,
    unlearn,
)

pytestmark = pytest.mark.browser


def test_work_outlives_a_reload_and_back_is_private_and_can_be_deleted(visit, birds, scratch, hold):
    def on_disk():
        return {path for path in scratch.rglob("*") if path.is_file()}

    page = visit()
    files_before = on_disk()
    page.locator("#picture-upload input").first.set_input_files(birds[:6])
    page.get_by_label("Concept", exact=True).fill("my bird")
    page.get_by_label("Names to keep").fill("flag, fruit")
    page.locator(".diet-picker button").first.click()
    set_number(page, "epochs", 3)
    unlearn(page)
    press(page, "More settings ▼")
    choose(page, "Depth", "Paper: all blocks")
    page.get_by_label("Brake", exact=True).uncheck()
    set_number(page, "epochs", 20)
    hold.after(5)
    press(page, "Unlearn")
    expect_status(page, "^Training")
    page.goto("about:blank")
    hold.release()

    for come_back in (page.go_back, page.reload):
        come_back()
        expect_status(page, "^Finished: 20 epochs")
        expect(page.get_by_label("Concept", exact=True)).to_have_value("my bird")
        expect(page.get_by_label("Names to keep")).to_have_value("flag, fruit")
        expect(number(page, "epochs")).to_have_value("20")
        expect(page.locator(".diet-picker img")).to_have_count(6)
        expect(page.locator(".diet-picker [aria-pressed=true]")).to_have_count(5)
        expect(runs_listed(page)).to_contain_text(["2: DIET", "1: DIET", "Recording"])

    other = visit()
    expect(runs_listed(other)).to_have_count(1)
    expect(other.get_by_label("Class to forget")).to_have_value("pug")

    assert on_disk() > files_before
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Delete my work now")
    expect(page.locator("#messages")).to_contain_text("are deleted")
    assert on_disk() == files_before
    expect(runs_listed(page)).to_have_count(1)
    expect(page.get_by_label("Names to keep")).to_have_value(re.compile("^american bulldog"))


def test_tabs_and_lessons_are_in_the_history(visit):
    page = visit()
    open_tab(page, "Learn")
    page.get_by_text("3. New names").click()
    open_tab(page, "Audit")
    expect(page).to_have_url(re.compile("#tab=audit$"))
    page.reload()
    expect_tab(page, "Audit")
    for question in ("ε = 0.5", "DIET never sees"):
        page.go_back()
        expect(page.locator(".diet-guess:visible")).to_contain_text(question)
    page.go_back()
    expect_tab(page, "Unlearn")
    page.go_forward()
    expect_tab(page, "Learn")


def test_a_choice_is_in_the_history_before_back_can_be_pressed(page):
    def address_after_click(target):
        return target.evaluate("(node) => (node.click(), location.hash)")

    assert (
        address_after_click(page.get_by_role("tab", name="Learn", exact=True))
        == "#lesson=first-run"
    )
    assert address_after_click(page.get_by_label("3. New names")) == "#lesson=transport"
    audit = page.get_by_role("tab", name="Audit")
    audit.evaluate("(node) => (node.click(), history.back())")
    expect(page).to_have_url(re.compile("#lesson=transport$"))
    expect(page.locator(".diet-guess:visible")).to_contain_text("ε = 0.5")
    page.go_forward()
    expect_tab(page, "Audit")


def test_a_link_of_version_1_opens_on_clip_art_and_a_reload_keeps_later_changes(visit, address):
    page = visit(f"{address}/#seed=3&epochs=9")
    expect(page.get_by_label("Class to forget")).to_have_value("bird")
    set_number(page, "epochs", 11)
    form_is_saved(page, "epochs", 11)
    page.reload()
    expect(page.get_by_label("Names to keep")).to_have_value(re.compile("^dessert"))
    expect(number(page, "epochs")).to_have_value("11")


def test_a_downloaded_run_is_shown_and_audited_in_another_browser(visit, tmp_path):
    page = visit()
    set_number(page, "epochs", 5)
    unlearn(page)
    with page.expect_download() as download:
        press(page, "Whole run (.zip)")
    download.value.save_as(saved := tmp_path / "pug.zip")

    other = visit()
    (tmp_path / "cut.zip").write_bytes(saved.read_bytes()[:5000])
    other.locator("#load-run input").set_input_files(tmp_path / "cut.zip")
    expect(other.locator("#stage")).to_contain_text("cut.zip is not a complete zip file")
    other.locator("#load-run input").set_input_files(saved)
    expect_status(other, "^Loaded from your file")
    assert other.evaluate(DOTS) == page.evaluate(DOTS)
    assert other.inner_text("#stage .diet-verdict") == page.inner_text("#stage .diet-verdict")
    open_tab(other, "Audit")
    press(other, "Run the audit")
    expect(other.locator("#audit")).to_contain_text("Audited “1: DIET (loaded)”.")


def test_after_a_restart_it_asks_for_the_password_and_keeps_the_form(chromium, tiny):
    @contextmanager
    def locked_app(port=0):
        with running_app(port=port, DIET_MODELS=tiny(), DIET_PASSWORD="open") as (address, _):
            yield address

    def log_in():
        page.get_by_label("username").fill("any")
        page.get_by_label("password").fill("open")
        press(page, "Login")

    page = chromium.new_page()
    with locked_app() as address:
        page.goto(address)
        log_in()
        expect_status(page, "^Recording")
        set_number(page, "epochs", 2)
        form_is_saved(page, "epochs", 2)
    with locked_app(int(address.rpartition(":")[2])):
        # Gradio reloads the page by itself if it lost an event of its own.
        offer = page.get_by_role("button", name="Log in", exact=True)
        expect(offer.or_(page.get_by_label("username"))).to_be_visible()
        with suppress(Error):  # either reload can cut this call short
            offer.evaluate_all("(buttons) => buttons[0]?.click()")
        log_in()
        expect(number(page, "epochs")).to_have_value("2")
    page.close()
