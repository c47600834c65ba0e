import re

from playwright.sync_api import expect

DOTS = "document.querySelector('[data-card=disk] .diet-canvas').data.at(-1).x.join()"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def set_number(page, setting, value):
    number(page, setting).fill(str(value))


def expect_status(page, pattern):
    expect(page.locator("#status")).to_have_text(re.compile(pattern))


def unlearn(page):
    press(page, "Unlearn")
    expect_status(page, "^(Training|Measuring|Playing)")
    press(page, "Skip")
    expect_status(page, "^Finished")


def overlapping_labels(page, card):
    return page.evaluate(
        """(card) => {
          const labels = [...document.querySelectorAll(`[data-card=${card}] .textpoint text`)]
            .filter((label) => label.style.visibility !== "hidden")
            .map((label) => label.getBoundingClientRect());
          const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right
            && a.top < b.bottom && b.top < a.bottom;
          return [labels.length, labels.filter((a) => labels.some((b) => meet(a, b))).length];
        }""",
        card,
    )


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def expect_tab(page, name):
    expect(page.get_by_role("tab", selected=True)).to_have_text(name)


def number(page, setting):
    return page.locator(f"#{setting} input[type=number]")
