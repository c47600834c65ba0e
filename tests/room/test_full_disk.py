"""A change that cannot be saved has no effect."""

import errno
import time
from contextlib import contextmanager
from unittest import mock

import pytest

from benchmarks.load.page_client import RefusedError
from diet_core.course.lessons import LESSONS


@contextmanager
def full_disk():
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        yield


def test_a_refused_change_has_no_effect_and_shows_no_path(classroom):
    instructor, student = classroom.instructor, classroom.with_run()
    instructor.act("go_to", step="hide")
    student.act("hand_in")
    board = classroom.board()
    before = classroom.room.register.model_dump()
    changes = [
        (student, "hand_in", {}),
        (classroom.with_run(), "hand_in", {}),
        (student, "rename", {"nickname": "Ada"}),
        (student, "predict", {"lesson": "first-run", "option": LESSONS["first-run"].answer}),
        (instructor, "go_to", {"step": "find"}),
        (instructor, "reveal", {"lesson": "first-run"}),
        (instructor, "strike", {"student": 1, "what": "entry"}),
        (student, "delete", {}),
    ]
    for page, action, arguments in changes:
        with full_disk(), pytest.raises(RefusedError, match=r"^[^/]*has not changed[^/]*$"):
            page.act(action, **arguments)
    assert classroom.board() == board
    assert classroom.room.register.model_dump() == before


def test_a_score_that_cannot_be_saved_is_shown_and_saved_later(classroom):
    classroom.instructor.act("go_to", step="hide")
    classroom.with_run().act("hand_in")
    board = classroom.board()
    with classroom.room.changing() as register:
        register.entries[0][1].score = None
    with full_disk():
        classroom.tab.judge.resume()
        assert classroom.board() == board
    classroom.room.sweep(time.time())
    assert classroom.room._file.read().entries[0][1].score.points == float(board[0][3])
