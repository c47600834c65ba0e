from pathlib import Path

import pytest

from diet_core import DietError, Settings
from diet_core.io.link import Link, link_settings
from diet_core.methods import METHODS
from diet_core.records.model_names import DEFAULT_MODEL


def test_a_link_of_version_1_opens():
    link = Link.parse(
        (Path(__file__).parents[1] / "samples" / "link-v1.txt").read_text("utf-8").strip()
    )
    assert (link.source, link.concepts) == ("built-in", ("road sign", "flag"))
    assert link.keep == "fruit, crème brûlée & <b>\nhouse"
    assert Settings(**link.settings).flat() == SAMPLE.flat()


SAMPLE = Settings(seed=7, brake=False, depth=2, learning_rate=0.002, template="a {} & more")


@pytest.mark.parametrize("method", METHODS)
def test_settings_come_back(method):
    settings = Settings(method=method, seed=2**32 - 1, shots=3)
    link = Link(link_settings(settings, DEFAULT_MODEL), keep="a#b=c&d+e")
    opened = Link.parse(str(link))
    assert opened.keep == link.keep
    filled_in = settings.changed(learning_rate=settings.starting_rate)
    assert Settings(**opened.settings).flat() == filled_in.without_unread().flat()


def test_a_links_settings_for_other_methods_can_be_dropped():
    opened = Link.parse("#v=3&method=mute&also=carlin&epochs=3&lambda_hyp=5")
    assert Settings(**opened.settings).without_unread().given() == {
        "method": "mute",
        "also": "carlin",
    }


def test_a_newer_link_is_refused():
    with pytest.raises(DietError, match="newer"):
        Link.parse("#v=4&seed=1")


@pytest.mark.parametrize("version", [2, 3])
def test_a_link_to_mute_opens(version):
    text = (
        (Path(__file__).parents[1] / "samples" / f"link-v{version}.txt").read_text("utf-8").strip()
    )
    link = Link.parse(text)
    settings = Settings(**link.settings)
    assert (settings.method, settings.also, settings.spare) == ("mute", "mops; 巴哥", "pug nose")
    assert str(link) == text


@pytest.mark.parametrize(
    ("fragment", "has_changed"),
    [
        ("v=1&method=guarded", True),
        ("method=guarded", True),
        ("v=2&method=guarded", True),
        ("v=2&method=mute", True),
        ("v=3&method=mute", False),
        ("v=1&seed=2", False),
    ],
)
def test_a_link_from_before_its_method_changed_says_so(fragment, has_changed):
    assert ("has changed" in Link.parse(fragment).remark) == has_changed
