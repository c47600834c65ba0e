"""A visitor's own pictures are enough for a verdict, or the page says what is missing."""

import pytest

from diet_core.data.split import shots_leaving_enough
from diet_core.utils.paths import ASSETS

PUGS = sorted((ASSETS / "breeds" / "pug").iterdir())


def findings(board):
    return {row[-6]: row for row in board["board"]["cards"][0]["rows"]}


@pytest.mark.parametrize(
    ("images", "shots"), [(8, 3), (10, 5), (12, 6), (20, 12), (24, 16), (99, 16)]
)
def test_the_default_leaves_enough_held_out(images, shots):
    assert shots_leaving_enough(images) == shots


def test_the_shots_follow_the_upload_unless_the_visitor_chose_them(visit):
    def split():
        metadata = page.download(page.make_run()).metadata
        return metadata.count("shot"), metadata.count("heldout")

    page = visit(shots=16)
    for count, expected in ((20, (12, 8)), (12, (6, 6)), (32, (16, 16))):
        page.upload(PUGS[:count], "pug", "cat, dog")
        assert split() == expected
    page.choose(shots=4)
    page.upload(PUGS[:20], "pug", "cat, dog")
    assert split() == (4, 8)


def test_a_run_from_a_name_is_audited_on_pictures_that_are_uploaded_later(visit):
    page = visit(family="mute")
    page.change("source", "own")
    page.choose(concept="pug", names="cat, dog", checks=["naming", "kinds"])
    page.make_run()
    rows = findings(page.audit())
    assert "Upload some in the Unlearn tab" in rows["Is the name gone?"][-1]
    assert rows["Are its kinds gone from search?"][1]["text"] == "– Does not apply"
    page.upload(PUGS[:6])
    assert " of 6 new pictures “pug”" in findings(page.audit())["Is the name gone?"][-1]
