"""What is said of a row of drawings."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from diet_core.evaluation import drawn_forgetting, drawn_removals
from diet_core.lessons.drawings import recorded_sheet
from diet_core.reporting.figures.contact_sheet import contact_sheet
from diet_core.subspaces.removals import Removal


@pytest.mark.parametrize(
    ("seen", "gains", "verdict"),
    [
        ("bbbb", [0.2] * 4, "even the drawing from before"),
        ("aabb", [0.001] * 4, "even the drawing from before"),
        ("aaaa", [0.2] * 4, "even the drawing of “b” is seen as “a”"),
        ("aabb", [0.2] * 4, "No forgetting shows here"),
        ("abbb", [0.2] * 4, "no longer draws “a”, and still draws “b”"),
        ("aabb", [0.2, 0.03, 0.2, 0.2], "no longer draws “a”, and still draws “b”"),
        ("abbb", [0.2, 0.2, 0.2, 0.03], "neither does it draw “b”"),
        ("abcc", [0.2] * 4, "The control says nothing"),
    ],
)
def test_the_verdict_on_forgetting(seen, gains, verdict):
    sheet = drawn_forgetting.with_verdict(recorded_sheet("after-diet"), "aabb", seen, gains)
    assert verdict in sheet.verdict


@pytest.mark.parametrize(
    ("gains", "ending"),
    [
        ([0.2, 0.05, 0.18], "loses 75% of its match, where the control loses 10%."),
        ([0.2, 0.19, 0.2], "does not appear, as the drawing still matches the prompt."),
        ([0.2, 0.1, 0.11], "loses 45%, so this score shows no effect of the theme itself."),
        ([0.001, 0, 0], "hardly matches. Try more steps."),
    ],
)
def test_it_says_where_the_papers_effect_does_not_appear(gains, ending):
    sheet = drawn_removals.with_verdict(recorded_sheet("theme"), [Removal.read("colours")], gains)
    assert sheet.verdict.endswith(ending)


def test_a_few_steps_give_no_verdict():
    removal, run = (replace(recorded_sheet(name), steps=5) for name in ("theme", "after-diet"))
    removal = drawn_removals.with_verdict(removal, [Removal.read("colours")], [0.2, 0.05, 0.18])
    run = drawn_forgetting.with_verdict(run, "aabb", "abbb", [0.2] * 4)
    assert "too few steps" in removal.verdict
    assert "too few steps" in run.verdict


def test_labels_beyond_ascii_are_not_all_one_box():
    sheets = (contact_sheet([[(Image.new("RGB", (40, 40)), [letter])]]) for letter in "ûöжλ")
    assert len({np.array(each).tobytes() for each in sheets}) == 4
