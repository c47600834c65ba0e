"""What is said of a row of drawings."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from diet_core.course.recordings import recorded_sheet
from diet_core.drawing import experiments
from diet_core.drawing.experiments import Removal
from diet_core.drawing.sheet import contact_sheet


@pytest.mark.parametrize(
    ("nearest", "gains", "verdict"),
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
def test_the_verdict_on_forgetting(nearest, gains, verdict):
    sheet = experiments.with_forgetting_verdict(
        recorded_sheet("after-diet"), "aabb", nearest, gains
    )
    assert verdict in sheet.verdict


@pytest.mark.parametrize(
    ("gains", "ending"),
    [
        ([0.2, 0.05, 0.18], "loses 75% of that part, where the control loses 10%."),
        ([0.2, 0.19, 0.2], "still shows the part that was removed."),
        ([0.2, 0.1, 0.11], "loses 45%, so this score shows no effect of the theme itself."),
        ([0.001, 0, 0], "hardly shows what is removed. Try another prompt."),
    ],
)
def test_it_says_what_went_however_well_the_subject_survives(gains, ending):
    parts = [experiments.PartGains(gains, [0.1, 0.3, 0.1])]
    sheet = experiments.with_removal_verdict(
        recorded_sheet("theme"), [Removal.read("colours")], parts
    )
    assert sheet.verdict.endswith(ending)


# The artists have so many directions that as many random ones take a part of the style too.
@pytest.mark.parametrize(("name", "control_shows_it"), [("style", False), ("theme", True)])
def test_the_score_agrees_with_the_recordings_that_show_the_effect(name, control_shows_it):
    sheet = recorded_sheet(name)
    assert [panel.shows_text for panel in sheet.panels] == [True, False, control_shows_it]
    assert "no effect" not in sheet.verdict


def test_a_few_steps_give_no_verdict():
    removal, run = (replace(recorded_sheet(name), steps=5) for name in ("theme", "after-diet"))
    removal = experiments.with_removal_verdict(removal, [Removal.read("colours")], [])
    run = experiments.with_forgetting_verdict(run, "aabb", "abbb", [0.2] * 4)
    assert "too few steps" in removal.verdict
    assert "too few steps" in run.verdict


def test_labels_beyond_ascii_are_not_all_one_box():
    sheets = (contact_sheet([[(Image.new("RGB", (40, 40)), [letter])]]) for letter in "ûöжλ")
    assert len({np.array(sheet).tobytes() for sheet in sheets}) == 4


def test_a_panel_says_how_much_is_still_there():
    parts = [experiments.PartGains([0.3, 0.2, 0.3], [0.1, 0.1, 0.1])]
    theme = [Removal("colours", ("red",))]
    sheet = experiments.with_removal_verdict(recorded_sheet("theme"), theme, parts)
    assert sheet.panels[1].reading == "Still shows 67% of the removed part, and 100% of the rest"
