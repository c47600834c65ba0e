"""Evidence is gathered only when a check asks for it, and only once."""

import pytest

from diet_core import Task, audit_run, unlearn
from diet_core.audit.pictures import Gallery, ModelPair
from diet_core.words.shared_prompts import SharedPrompts


@pytest.fixture
def added(monkeypatch):
    """The number of pictures in each group that an audit adds."""
    sizes = []
    images = ModelPair.images
    monkeypatch.setattr(ModelPair, "images", lambda m, e: sizes.append(len(e)) or images(m, e))
    return sizes


def test_naming_encodes_nothing(tiny_run, added, monkeypatch):
    monkeypatch.delattr(SharedPrompts, "features")
    monkeypatch.delattr(Gallery, "files_of")
    summary = audit_run(tiny_run, checks="naming,ordinary_queries")
    assert summary.checks[0].after == tiny_run.after.forget_heldout
    assert (sum(added), summary.provenance.data.unlisted_pictures) == (0, 0)


def test_checks_and_concepts_share_the_other_pictures(quick, added):
    run = unlearn(Task.built_in(["bird", "flag"], ["fruit", "house"]), quick())
    data = audit_run(run, checks="search,reverse_search,image_search").provenance.data
    assert added.count(data.unlisted_pictures) == 1
    assert (data.unlisted_pictures, data.outside_pictures) == (8 * 8, 0)
