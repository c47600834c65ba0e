import csv
import io
import json
from collections import Counter

import pytest

from app.server import pages
from benchmarks.load.page_client import PageClient, RefusedError
from diet_core.course.lessons import LESSONS

RISES, HOLDS, COLLAPSES = LESSONS["first-run"].options
WITH_KEY = {
    "go_to": {"step": "first-run"},
    "reveal": {"lesson": "first-run"},
    "run_lesson": {"lesson": "first-run"},
    "choose_breed": {"value": "birman"},
    "choose_methods": {"value": "diet"},
    "ask_again": {"lesson": "first-run"},
    "strike": {"student": 1, "what": "nickname"},
    "download_class": {"table": "tallies"},
    "end_class": {},
}


def test_a_person_counts_once_and_the_tally_is_sent_to_nobody_until_it_is_revealed(classroom):
    instructor, first, second = classroom.instructor, classroom.student(), classroom.student()
    instructor.act("go_to", step="first-run")
    first.act("predict", lesson="first-run", option=RISES)
    classroom.student(first.member).act("predict", lesson="first-run", option=HOLDS)
    second.act("predict", lesson="first-run", option=HOLDS)
    assert instructor.state("room")["projector"]["predicted"] == 2
    for page, tab in ((instructor, "room"), (first, "learn"), (first, "room")):
        assert '"counts"' not in json.dumps(page.state(tab, "first-run"))

    instructor.act("reveal", lesson="first-run")
    assert instructor.state("room")["projector"]["tally"]["counts"] == [0, 2, 0]
    assert first.state("learn", "first-run")["room"]["tally"]["counts"] == [0, 2, 0]
    with pytest.raises(RefusedError, match="revealed"):
        first.act("predict", lesson="first-run", option=COLLAPSES)

    instructor.act("ask_again", lesson="first-run")
    assert instructor.state("room")["projector"]["predicted"] == 0
    assert second.state("learn")["room"]["prediction"]["isAskedAgain"]
    first.act("predict", lesson="first-run", option=COLLAPSES)
    saved = instructor.act("download_class", table="tallies").content.decode("utf-8-sig")
    rows = [row for row in csv.DictReader(io.StringIO(saved)) if row["lesson"] == "1"]
    assert [(row["is_answer"], row["predictions"], row["first_vote"]) for row in rows] == [
        ("0", "0", "0"),
        ("1", "0", "2"),
        ("0", "1", "0"),
    ]


def test_whoever_has_seen_the_answer_no_longer_predicts_from_any_tab(classroom):
    student = classroom.student()
    student.press("Run it")
    assert student.finish("lesson", "learn")["board"]["explanation"]
    for tab in (student, classroom.student(student.member)):
        with pytest.raises(RefusedError, match="seen the answer"):
            tab.act("predict", lesson="first-run", option=HOLDS)
    classroom.student().act("predict", lesson="first-run", option=HOLDS)


@pytest.mark.parametrize("action", ["end_class", "ask_again"])
def test_the_projector_hides_an_answer_from_the_next_vote(classroom, action):
    def shows_the_answer():
        instructor.act("go_to", step="disk")
        return "explanation" in json.dumps(instructor.state("room")["projector"])

    instructor = classroom.instructor
    instructor.act("run_lesson", lesson="disk")
    assert shows_the_answer()
    instructor.act(action, **({"lesson": "disk"} if action == "ask_again" else {}))
    assert not shows_the_answer()


@pytest.mark.parametrize("key", ["", "wrong"])
def test_without_the_key_no_instructors_action_works(classroom, key):
    page = classroom.student().join(key=key)
    page.act("rename", nickname="Ada")
    before = classroom.room.register.model_dump()
    for action, arguments in WITH_KEY.items():
        with pytest.raises(RefusedError, match="Only the instructor"):
            page.act(action, **arguments)
    register = classroom.room.register
    assert register.model_dump() == before
    shown = json.dumps(page.state("room"))
    assert not any(str(secret) in shown for secret in ("projector", register.key, *register.seeds))
    for action, arguments in WITH_KEY.items():
        classroom.instructor.act(action, **arguments)


def test_nicknames(classroom):
    first, second = classroom.student(), classroom.student()
    first.act("rename", nickname="  <b>Zoe\u0308</b> ")
    assert first.state()["room"]["nickname"] == "<b>Zoë</b>"
    for nickname, message in {"<B>ZOË</B>": "Someone else", "a" * 25: "24", "\0": "plain"}.items():
        with pytest.raises(RefusedError, match=message):
            second.act("rename", nickname=nickname)
    classroom.instructor.act("strike", student=1, what="nickname")
    with pytest.raises(RefusedError, match="You are Student 1"):
        first.act("rename", nickname="Again")
    assert "Zo" not in classroom.room._file.path.read_text("utf-8")


def test_a_page_that_has_not_joined_is_refused(classroom):
    with pytest.raises(RefusedError, match="not joined"):
        PageClient(classroom.demo.local_url).act("predict", lesson="first-run", option=HOLDS)


@pytest.mark.parametrize(
    ("nicknames", "message"),
    [
        (["\u200b", "\u200d \u2060", "\ufe0f", "\xad", "\u0301", "\U000e0041"], "can be seen"),
        (["\u3164", "\u2800", "Ada\uffa0", "\u202e2 tnedutS"], "plain"),
        (["Student 2", "student#99", "Stu\u200bdent 2", "Student 2 (you)"], "number"),
        (["\u0405tud\u0435nt 2", "\uff33tudent \uff12", "St\xfcdent \u0662"], "number"),
        (["A\u200bda", "Ada \u2060", "\uff21DA", "Ada\ufe0f"], "Someone else"),
    ],
)
def test_a_nickname_is_visible_and_nobody_elses(classroom, nicknames, message):
    classroom.student().act("rename", nickname="Ada")
    student = classroom.student()
    for nickname in nicknames:
        with pytest.raises(RefusedError, match=message):
            student.act("rename", nickname=nickname)


def test_names_in_any_script_and_emoji_are_nicknames(classroom):
    student = classroom.student()
    joined = ["علی\u200cرضا", "ශ්\u200dරී", "👩\u200d🔬", "❤\ufe0f"]
    for nickname in [*joined, "李明", "김민준", "Дмитрий 2", "Nguyễn", "🇧🇷", "Student Li", ""]:
        student.act("rename", nickname=nickname)
        assert student.state()["room"]["nickname"] == nickname


def test_no_two_tabs_send_panels_of_one_name(classroom):
    """The page keeps every tab's panels in one store."""
    student = classroom.student()
    names = Counter(name for tab in pages[classroom.demo].tabs for name in student.state(tab))
    assert [name for name, count in names.items() if count > 1] == ["room"]
