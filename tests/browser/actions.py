import re

from playwright.sync_api import expect

# The marks' places, in thousandths of the disk's radius.
DOTS = """[...document.querySelectorAll(".diet-main .mark")].flatMap((mark) => {
  const { e, f } = mark.transform.baseVal[0].matrix;
  const radius = mark.ownerSVGElement.querySelector(".rim").r.baseVal.value;
  return [e, f].map((part) => Math.round((1000 * part) / radius));
}).join()"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def set_number(page, setting, value):
    number(page, setting).fill(str(value))


def expect_status(page, pattern):
    expect(page.locator("#status")).to_have_text(re.compile(pattern))


def runs_listed(page):
    return page.locator("#stage").get_by_label("On show").locator("option")


def unlearn(page):
    runs = runs_listed(page)
    expect(runs).not_to_have_count(0)
    before = runs.count()
    press(page, "Unlearn")
    expect(runs).to_have_count(before + 1)
    expect(page.locator("#stage .diet-run")).to_have_attribute("data-phase", "stored")
    press(page, "Skip")
    expect_status(page, "^Finished")


def disk_labels(page):
    """Each label's text, and whether its letters touch another label's or leave the figure."""
    return page.evaluate(
        """() => {
          const disk = document.querySelector(".diet-main .diet-disk");
          const frame = disk.getBoundingClientRect();
          const labels = [...disk.querySelectorAll(".label")];
          const isAt = (label, point) => {
            const { x, y } = point.matrixTransform(label.getScreenCTM().inverse());
            const { x: left, y: top, width, height } = label.getBBox();
            return x > left && x < left + width && y > top + 2 && y < top + height - 2;
          };
          return labels.map((label) => {
            const { x, y, width, height } = label.getBBox();
            const points = [0, 0.25, 0.5, 0.75, 1].flatMap((along) => [2, height - 2].map((down) =>
              new DOMPoint(x + along * width, y + down).matrixTransform(label.getScreenCTM())));
            const isBad = points.some((point) => point.x < frame.left - 1
              || point.x > frame.right + 1
              || labels.some((other) => other !== label && isAt(other, point)));
            const lines = [...label.childNodes].map((line) => line.textContent);
            return [lines.join(" "), isBad];
          });
        }"""
    )


def form_is_saved(page, name, value):
    page.wait_for_function(
        "([name, value]) => JSON.parse(sessionStorage['diet-lab']).form?.[name] === value",
        arg=[name, value],
    )


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def expect_tab(page, name):
    expect(page.get_by_role("tab", selected=True)).to_have_text(name)


def number(page, setting):
    return page.locator(f"#{setting} input[type=number]")
