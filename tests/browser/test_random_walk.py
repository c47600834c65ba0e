"""A seeded walk over presses, refusals, stops, reloads and restarts.

After each step, the page has to show what the server holds, and both what the steps should give.
"""

import random
import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.load.page_client import PageClient
from benchmarks.load.running import READY, running_app
from tests.browser.actions import expect_status, form_is_saved, number, open_tab, press, set_number
from tests.browser.driving import watched_pages
from tests.browser.held_app import Hold

pytestmark = pytest.mark.browser

STEPS = ["run", "restart"] + [
    "run",
    "refuse",
    "stop",
    "reload",
    "leave",
    "choose",
    "reload_in_a_run",
] * 2


class Walk:
    def __init__(self, servers, chromium, model, hold, seed):
        self.servers, self.model, self.random = servers, model, random.Random(seed)
        self.hold = hold
        self.address, self.process = self.serve()
        visit = servers.enter_context(watched_pages(chromium, self.address))
        link = "#pictures=breeds&epochs=2&brake=false&per_class=1"
        self.page = visit(f"{self.address}/{link}", reduced_motion="reduce")
        expect(number(self.page, "epochs")).to_have_value("2")
        self.runs, self.shown, self.weight, self.epochs = 0, 0, 30, 2
        self.status = "^Recording"

    def serve(self, port=0):
        app = running_app(self.hold.command, port=port, DIET_MODELS=self.model)
        return self.servers.enter_context(app)

    def start(self, epochs):
        self.weight, self.epochs = self.weight + 1, epochs
        set_number(self.page, "lambda_hyp", self.weight)
        set_number(self.page, "epochs", epochs)
        press(self.page, "Unlearn")

    def made_a_run(self, status):
        self.shown = self.runs = self.runs + 1
        self.status = status
        expect(self.page.locator(".diet-badge")).to_have_text(f"Run {self.runs}")
        expect(self.page.locator(".diet-summary")).to_contain_text(f"λ HYP: {self.weight}")

    def run(self):
        self.start(2)
        self.made_a_run("^Finished: 2 epochs")

    def refuse(self):
        names = self.page.get_by_label("Names to keep")
        typed = names.input_value()
        names.fill("")
        press(self.page, "Unlearn")
        expect_status(self.page, "names? to keep")
        names.fill(typed)  # which takes the refusal away

    def stop(self):
        self.hold.after(5)
        self.start(200)
        expect_status(self.page, "^Training: 3 of 200")
        press(self.page, "Stop")
        self.made_a_run("^Stopped: [34] epochs")
        self.hold.release()

    def reload_in_a_run(self):
        self.hold.after(5)
        self.start(120)
        expect_status(self.page, "^Training: 3 of 120")
        self.reload()
        self.hold.release()
        self.made_a_run("^Finished: 120 epochs")

    def reload(self):
        form_is_saved(self.page, "epochs", self.epochs)
        self.page.reload()
        self.page.wait_for_selector(READY)

    def leave(self):
        open_tab(self.page, self.random.choice(["Audit", "Learn", "Compare"]))
        expect(self.page).to_have_url(re.compile("#(tab|lesson)="))
        self.page.go_back()

    def choose(self):
        if others := [number for number in range(self.runs + 1) if number != self.shown]:
            self.shown = self.random.choice(others)
            self.choice.select_option(index=self.runs - self.shown)
            self.status = "^(Finished|Stopped): " if self.shown else "^Recording"

    def restart(self):
        self.process.terminate()
        self.process.wait()
        _, self.process = self.serve(urlsplit(self.address).port)
        if self.runs:
            expect(self.page.locator("#messages")).to_contain_text("your uploads and runs are gone")
        self.runs, self.shown, self.status = 0, 0, "^Recording"
        expect_status(self.page, self.status)

    @property
    def choice(self):
        return self.page.locator("#stage").get_by_label("On show")

    def check(self):
        page = self.page
        expect_status(page, self.status)
        expect(page.locator("#stage .diet-badge")).to_have_text(
            f"Run {self.shown}" if self.shown else "Recording"
        )
        expect(number(page, "lambda_hyp")).to_have_value(str(self.weight))
        expect(number(page, "epochs")).to_have_value(str(self.epochs))

        onlooker = PageClient(self.address)
        visitor = page.evaluate("JSON.parse(sessionStorage['diet-lab']).id")
        onlooker.http.headers["X-Diet-Visitor"] = visitor
        held = onlooker.state()["run"]
        view, runs = held["run"]["view"], held["runs"]
        assert len(runs["options"]) == self.runs + 1
        expect(self.choice.locator("option")).to_have_text([e["label"] for e in runs["options"]])
        expect(self.choice).to_have_value(runs["value"])
        expect(page.locator("#stage .diet-verdict h2")).to_have_text(view["verdict"]["headline"])
        expect(page.locator("#stage .diet-summary")).to_have_text(view["summary"])
        if held["phase"] != "recording" or held["refusal"]:  # whose line also tells of the model
            expect(page.locator("#status")).to_have_text(held["refusal"] or held["status"]["text"])


def test_the_page_shows_what_the_server_holds(chromium, tiny, tmp_path):
    with ExitStack() as servers:
        walk = Walk(servers, chromium, tiny(), Hold(tmp_path / "hold"), seed=3)
        steps = walk.random.sample(STEPS, len(STEPS))
        for place, step in enumerate(steps):
            print(place, step)
            getattr(walk, step)()
            walk.check()
