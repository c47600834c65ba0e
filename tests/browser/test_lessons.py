"""Each lesson, on a machine that has no model and cannot get one."""

import math
import re

import pytest
import torch
from playwright.sync_api import expect

from diet_core.course import plane
from diet_core.course.lessons import LESSONS
from diet_core.geometry.poincare import busemann
from tests.browser.actions import open_tab, press

pytestmark = pytest.mark.browser


@pytest.fixture
def lesson(page_without_model):
    open_tab(page_without_model, "Learn")

    def open_lesson(name):
        page_without_model.locator("#lesson label").nth(LESSONS[name].number - 1).click()
        expect(page_without_model.locator(".diet-guess:visible")).to_contain_text(
            LESSONS[name].question
        )
        expect(page_without_model.locator("#lesson-status")).to_contain_text("Make your prediction")
        expect(page_without_model.locator(".diet-explanation")).to_be_empty()
        equation = page_without_model.locator(".block.diet-equation:visible")
        expect(equation.locator("math[display=block]").first).to_be_visible()
        assert not set(equation.inner_text()) & set("\\$&")
        assert equation.evaluate("(node) => node.scrollWidth <= node.clientWidth")
        return page_without_model

    return open_lesson


def run(page, prediction, verdict, source="^Recording of a real run.*could not be loaded"):
    page.locator(".diet-guess:visible").get_by_text(prediction, exact=True).click()
    press(page, "Run it")
    expect(page.locator(".diet-explanation h3")).to_contain_text(verdict)
    expect(page.locator("#lesson-status")).to_have_text(re.compile(source))
    expect(page.locator(".diet-explanation .diet-warning")).to_have_count(0)


def expect_drawn(page, card, condition):
    """Waits until the first trace's values, `z`, meet the condition."""
    trace = f"document.querySelector('[data-card={card}] .diet-canvas')?.data?.[0]"
    page.wait_for_function(f"() => {{ const z = {trace}?.z; return z && {condition}; }}")


def test_matching(lesson):
    run(page := lesson("matching"), "About 0.5", "You said “About 0.5”. The answer: “About 0.1")
    expect_drawn(page, "matching", "0 < z[0][0] && z[0][0] < 0.15")
    press(page, "Probability")
    expect_drawn(page, "matching", "z[0][0] > 0.9")


def test_the_disk(lesson):
    page = lesson("disk")
    readout = page.locator("[data-card=free] output")
    page.get_by_label("Point", exact=True).press("ArrowUp")
    page.get_by_label("Prototype", exact=True).press("ArrowLeft")
    point = [plane.POINT[0], plane.POINT[1] + 0.05]
    angle = plane.ANGLES[0] + 0.1
    value = busemann(torch.tensor([point]), torch.tensor([[math.cos(angle), math.sin(angle)]]))
    expect(readout).to_contain_text(f"δ = {value.item():.2f}")
    rim = page.locator("[data-card=free] .rim").bounding_box()
    for radius in (0.5, 0.2, 0.8, 0.4, 0.0):  # each drag has to work, not only the first
        page.get_by_label("Point", exact=True).hover()
        page.mouse.down()
        x, y = rim["x"] + rim["width"] * (1 - radius) / 2, rim["y"] + rim["height"] / 2
        page.mouse.move(x, y, steps=8)
        page.mouse.up()
        assert float(readout.inner_text().split()[-1]) == pytest.approx(radius, abs=0.02)
    run(page, "Ever closer to the rim", "Right", "with no model")
    expect(readout).to_have_text(re.compile(r"δ = -[34].* at radius 0\.9[6-9]"))
    expect(page.locator("[data-card=fixed] output")).to_contain_text("at radius 0.76")


def test_transport(lesson):
    run(page := lesson("transport"), "Hardly more than an even share", "Right")
    expect_drawn(page, "plans", "Math.max(...z.flat()) < 0.12")
    press(page, "ε = 0.001")
    expect_drawn(page, "plans", "Math.max(...z.flat()) > 0.9")


def test_a_first_run(lesson):
    run(page := lesson("first-run"), "It rises", "You said")
    expect(page.locator("#figure .diet-scores .heldout b")).to_have_text("0%")
    page.locator("#figure").get_by_label("Epoch shown").fill("0")
    expect(page.locator("#figure .diet-scores .heldout b")).to_have_text("100%")


def test_breaking_it(lesson):
    run(page := lesson("breaking"), "Gradient ascent with no brake", "Right")
    expect(page.locator("[data-card=paths] .legendtext")).to_have_count(6)
    expect(page.locator("[data-card=results] tbody tr")).to_have_count(7)


def test_is_it_gone(lesson):
    run(page := lesson("audit"), "No pugs", "The answer: “Pugs, as before”")
    search = page.locator("[data-card=audits] tr", has_text="gone from search?")
    expect(search.locator("td")).to_contain_text(["search", "Failed", "Passed", "Passed", "Failed"])
    expect(
        page.locator("[data-card=searches] .diet-strip").first.locator(".concept")
    ).to_have_count(8)
    page.get_by_role("link", name="Next: 8. Drawing").click()
    expect(page.locator(".diet-guess:visible")).to_contain_text(LESSONS["drawing"].question)
    expect(page.locator(".diet-explanation")).not_to_contain_text("No pugs")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(".diet-explanation h3")).to_contain_text("You said “No pugs”")
        expect(page.get_by_label("No pugs", exact=True)).to_be_checked()


def test_drawing(lesson):
    run(page := lesson("drawing"), "A pug, as before", "Right", "^Recording of a real run")
    images = page.locator("#figure .diet-panels img")
    assert images.evaluate_all("all => all.map((image) => image.naturalWidth)") == [224] * 11


def test_what_the_ball_adds(lesson):
    run(page := lesson("ball"), "They end within a few points of DIET's", "Right")
    expect(page.locator("[data-card=distances] .legendtext")).to_have_count(3)
    expect(page.locator("[data-card=results] tbody tr")).to_have_count(5)
