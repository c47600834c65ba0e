"""The one visit with the real model, on a laptop that has it and was taken off the network."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from benchmarks.load.page_client import PageClient
from benchmarks.load.running import running_app
from diet_core import Settings, load_run, unlearn
from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import breeds_dataset
from diet_core.data.task import breeds_task
from tests.browser.actions import DOTS, expect_status, open_tab, press
from tests.browser.driving import watched_pages

pytestmark = [pytest.mark.browser, pytest.mark.real_model]


def test_a_visitor_unlearns_tries_mutes_audits_and_takes_a_lesson(chromium, tmp_path):
    unlearn(breeds_task(), Settings(epochs=1))  # downloads the model, and fills the cache
    with running_app(HF_HUB_OFFLINE="1") as (address, _), watched_pages(chromium, address) as visit:
        page = visit()
        PageClient(address).wait_for_model()
        watch_a_run(page)
        with page.expect_download() as download:
            press(page, "Whole run (.zip)")
        zipfile.ZipFile(download.value.path()).extractall(tmp_path)
        assert load_run(tmp_path).after.forget_shots == 0
        report = visit((tmp_path / "report.html").as_uri(), offline=True)
        theirs, ours = (json.loads(f"[{each.evaluate(DOTS)}]") for each in (report, page))
        assert theirs == pytest.approx(ours, abs=1)
        report.close()

        try_a_picture(page)
        mute_and_search(page)
        audit_as_a_service(page)
        take_a_live_lesson(page)


def watch_a_run(page):
    heatmaps = page.locator("[data-card=similarity]").bounding_box()
    assert heatmaps["y"] + heatmaps["height"] < 2 * 900
    press(page, "Unlearn")
    expect(page.locator(".diet-verdict h2").first).to_contain_text("Forgetting")
    seen = set()
    while not (status := page.inner_text("#status")).startswith("Finished"):
        assert status.startswith(("Training", "Measuring", "Playing"))
        curve = page.get_attribute("[data-card=losses] .js-line", "d")
        seen.add((page.evaluate(DOTS), curve))
        page.wait_for_timeout(100)
    assert min(len(set(states)) for states in zip(*seen, strict=True)) >= 3
    expect(page.locator("#stage .diet-verdict")).to_contain_text("no longer names “pug”")


def try_a_picture(page):
    press(page, "Try a picture")
    page.locator("#trial input").set_input_files(breeds_dataset().images_of("pug")[0].path)
    likeliest = page.locator("#trial figure img + b")
    expect(likeliest.first).to_contain_text("pug")
    expect(likeliest.last).not_to_contain_text("pug")
    # A trial belongs to its run.
    on_show = page.locator("#stage").get_by_label("On show")
    on_show.select_option("recording")
    expect(likeliest).to_have_count(0)
    on_show.select_option(index=0)
    expect(likeliest).to_have_count(2)


def mute_and_search(page):
    press(page, "Try a search")
    press(page, "Search")
    rankings = page.locator("[data-card=service] h4")
    expect(rankings).to_contain_text(["8 of 8", "8 of 8", "8 of 8"])

    page.locator(".diet-switch").get_by_text("Mute").click()
    expect(page.locator("#lambda_hyp")).to_be_hidden()
    page.locator("#spare").get_by_role("textbox").fill("pug nose")
    press(page, "Unlearn")
    expect_status(page, "^Finished: no training")
    expect(rankings).to_have_count(0)
    page.get_by_label("Query", exact=True).fill("<b>a sleepy pug</b>")
    press(page, "Search")
    expect(page.locator("#service")).to_contain_text("“<b>a sleepy pug</b>” is muted.")
    expect(rankings.nth(1)).to_contain_text(re.compile("old index: [0-2] of 8"))
    press(page, "Nearby queries")
    expect(page.locator("[data-card=neighbours] tr", has_text="pug nose")).to_contain_text("Works")


def audit_as_a_service(page):
    open_tab(page, "Audit")
    for box in page.locator("#checks input").all():
        box.set_checked(box.get_attribute("name") in ("tagging", "existing_index", "probe"))
    press(page, "Run the audit")
    expect(page.locator("[data-card=findings] tr", has_text="probe")).to_contain_text("Failed")
    with page.expect_download() as download:
        press(page, "Download the audit (.json)")
    checks = json.loads(download.value.path().read_bytes())["checks"]
    statuses = {check["name"]: check["status"] for check in checks}
    assert statuses == {"tagging": "pass", "existing_index": "pass", "probe": "fail"}


def take_a_live_lesson(page):
    page.evaluate("location.hash = 'lesson=5'")
    expect(page.locator(".diet-guess:visible")).to_contain_text("Gradient ascent")
    press(page, "Run it")
    page.locator("#figure").get_by_role("button", name="Stop").click()
    expect(page.locator("#lesson-status")).to_have_text("Stopped.")
    page.evaluate("location.hash = 'lesson=3'")
    expect(page.locator(".diet-guess:visible")).to_contain_text("ε = 0.5")
    press(page, "Run it")
    expect(page.locator("#lesson-status")).to_contain_text("Computed on this server")
    page.get_by_role("link", name="Random targets").click()
    expect(page.locator("#messages")).to_contain_text(f"Seed: {recorded_seed()}, Targets: random")
