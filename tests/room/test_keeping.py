"""What a class keeps on disk, and for how long."""

import json
import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from app.room.board import standings
from app.room.register import KEPT_SECONDS, RegisterFile, remove_old_classes
from app.room.room import Room, join_addresses
from app.serving.hosting import Hosting
from diet_core import DietError
from diet_core.course.lessons import LESSONS


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    (tmp_path / "classes").mkdir()
    return tmp_path / "classes" / "class-1.json"


@pytest.fixture
def room(path):
    room = Room()
    yield room
    room.close()


def enrol(room, digit):
    with room.as_student(SimpleNamespace(headers={"x-diet-member": digit * 32})) as (_, student):
        student.nickname = f"Name {digit}"
    return student


def test_a_student_goes_a_day_after_their_last_change_and_then_the_class(room, path):
    enrol(room, "a").changed -= 100
    enrol(room, "b")
    assert "a" * 32 not in path.read_text()
    room.sweep(time.time() + KEPT_SECONDS - 50)
    assert ["Name a" in path.read_text(), "Name b" in path.read_text()] == [False, True]
    room.sweep(time.time() + KEPT_SECONDS + 1)
    assert not path.exists()


def test_ending_the_class_deletes_it(room, path):
    enrol(room, "a")
    room.end()
    assert not path.exists()


def test_any_later_server_deletes_a_class_whose_day_is_over(room, path):
    enrol(room, "a")
    remove_old_classes()
    os.utime(path, (0, time.time() - KEPT_SECONDS - 1))
    remove_old_classes()
    assert not path.exists()


def test_servers_that_share_a_cache_have_classes_of_their_own(room):
    enrol(room, "a")
    other = Room()
    assert (other.register.students, other.key == room.key) == ({}, False)
    other.close()


def test_version_1_opens_whole(path):
    shutil.copy(Path(__file__).parents[1] / "samples" / "class-v1.json", path)
    register = RegisterFile().read()
    assert register.tally("first-run") == [1, 2, 0]
    board = standings(register)
    assert [standing.rank for standing in board] == [1, 2, 2, 4]
    assert [standing.points for standing in board] == [111.5, 95, 95, 87]
    ada = board[-1].student
    assert (ada.name, ada.entry.score.points) == ("Ada", 92.0)
    assert [broken.query for broken in ada.entry.breaks] == ["a fluffy white dog"]
    assert (ada.predictions["disk"], register.revealed) == ("To the centre", set(LESSONS))


def test_version_2_opens_whole(path):
    shutil.copy(sample := Path(__file__).parents[1] / "samples" / "class-v2.json", path)
    assert RegisterFile().read().model_dump(mode="json") == json.loads(sample.read_bytes())


@pytest.mark.parametrize(
    ("content", "fault"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 3}', "newer")]
)
def test_a_class_that_cannot_be_read_is_named_and_left(path, content, fault):
    path.write_text(content)
    with pytest.raises(DietError, match=f"class-1.json .*{fault}"):
        Room()
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("opened", "host", "joined"),
    [
        ("http://localhost:7860/?__theme=dark", "0.0.0.0", "http://192.168.0.9:7860/"),
        ("http://localhost:7860/", "127.0.0.1", "http://localhost:7860/"),
        ("https://lab.example/course/", "127.0.0.1", "https://lab.example/course/"),
    ],
)
def test_the_address_to_join_is_one_that_others_can_reach(monkeypatch, opened, host, joined):
    monkeypatch.setattr("app.room.room._hosts", lambda: ["192.168.0.9"])
    instructor = SimpleNamespace(headers={"referer": opened}, hosting=Hosting(host=host))
    assert join_addresses(instructor) == [joined]


def test_a_room_listens_on_the_network_with_the_public_limits(monkeypatch):
    monkeypatch.setenv("DIET_ROOM", "1")
    monkeypatch.delenv("GRADIO_SERVER_NAME", raising=False)
    hosting = Hosting.from_environment()
    assert (hosting.host, hosting.is_public) == ("0.0.0.0", True)
    monkeypatch.setenv("GRADIO_SERVER_NAME", "127.0.0.1")
    assert Hosting.from_environment().host == "127.0.0.1"
