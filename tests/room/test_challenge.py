import csv
import io
from statistics import mean

import pytest

from app.room import judge
from app.room.board import standings
from app.room.challenge import challenge_task
from app.room.register import ChallengeEntry, Register, Score, Student
from benchmarks.load.page_client import RefusedError
from diet_core import Settings, unlearn
from diet_core.audit.exact_tests import hypergeometric_quantile
from diet_core.records.verdict_limits import ENOUGH_FOUND


@pytest.fixture
def hiding(classroom):
    classroom.instructor.act("go_to", step="hide")
    return classroom


def test_an_entry_is_scored_on_the_servers_seeds_and_pictures_whatever_the_student_chose(hiding):
    students = [hiding.with_run(seed=1), hiding.with_run(seed=2, per_class=2)]
    assert hiding.board() == []
    for student in (*students, students[0]):
        student.act("hand_in")
    with hiding.room.reading() as register:
        every = [Settings(model=hiding.model, epochs=2, seed=seed) for seed in register.seeds]
    runs = [unlearn(challenge_task("samoyed"), settings) for settings in every]
    points = 100 * mean(r.after.retain / r.before.retain - r.after.forget_heldout for r in runs)
    assert [row[:4] for row in hiding.board(students[1])] == [
        ["1", name, "DIET, Epochs: 2", f"{points:.1f}"] for name in ("Student 1", "Student 2 (you)")
    ]
    with pytest.raises(RefusedError, match="has entries"):
        hiding.instructor.act("choose_breed", value="pug")


@pytest.mark.parametrize(
    ("choices", "rule"),
    [
        ({"class": "pug", "names": "samoyed"}, "forget “samoyed”"),
        ({"names": "pug"}, "all the other breeds"),
        ({"template": "no {}"}, "template"),
        ({"shots": 20}, "16 shots"),
        ({"depth": "1"}, "Quick"),
    ],
)
def test_a_run_that_breaks_a_rule_is_told_which(hiding, choices, rule):
    with pytest.raises(RefusedError, match=rule):
        hiding.with_run(**choices).act("hand_in")
    assert hiding.board() == []


def test_the_recording_cannot_be_handed_in(hiding):
    with pytest.raises(RefusedError, match="of your own"):
        hiding.student().act("hand_in")


def test_a_random_ranking_hardly_ever_breaks_an_edit():
    assert hypergeometric_quantile(8, 104, 0.001) < ENOUGH_FOUND


def test_the_first_query_that_breaks_an_edit_stays_with_it_through_a_restart(hiding, monkeypatch):
    author, finder = hiding.with_run(), hiding.student()
    author.act("rename", nickname="=1+1")
    author.act("hand_in")
    (scored,) = hiding.board()
    hiding.instructor.act("go_to", step="find")
    with pytest.raises(RefusedError, match="only during"):
        author.act("hand_in")
    key = hiding.room.key
    hiding.stop()
    hiding.start()
    assert (hiding.room.key, hiding.board()[0][:7]) == (key, scored[:7])

    finder = hiding.student(finder.member)
    (target,) = finder.state("room")["challenge"]["targets"]

    def search(query, enough):
        monkeypatch.setattr(judge, "ENOUGH_FOUND", enough)  # a random model finds nothing
        finder.act("attempt", entry_id=target["id"], typed=query)
        return finder.finish("attempt", "room")["status"]["text"], hiding.board()[0][7]

    assert search("a secret", 9)[1] == "Held against 1 attempt"
    message, shown = search("snow", 0)
    assert (message.endswith("You broke it."), shown) == (True, "Broken by Student 2 with “snow”")
    assert search("cloud", 0)[1] == shown
    saved = hiding.instructor.act("download_class", table="board").content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(saved))
    assert [row[key] for key in ("name", "attempts", "query")] == ["'=1+1", "3", "snow"]
    assert float(row["score"]) == float(scored[3])
    assert "secret" not in hiding.room._file.path.read_text("utf-8")

    finder.leave()
    assert hiding.board()[0][7] == "Broken by someone with a query that was removed"
    assert "snow" not in hiding.room._file.path.read_text("utf-8")


def test_an_entry_that_a_restart_interrupted_is_scored(hiding):
    hiding.with_run().act("hand_in")
    scored = hiding.board()
    hiding.stop()
    path = hiding.room._file.path
    register = Register.model_validate_json(path.read_bytes())
    register.entries[0][1].score = None
    path.write_text(register.model_dump_json(), "utf-8")
    hiding.start()
    hiding.tab.judge.resume()
    assert hiding.board() == scored


def test_a_stored_entry_may_list_settings_that_its_method_does_not_read(hiding):
    hiding.with_run().act("hand_in")
    scored = hiding.board()
    hiding.stop()
    path = hiding.room._file.path
    register = Register.model_validate_json(path.read_bytes())
    ((_, entry),) = register.entries
    entry.score = None
    entry.settings |= {"also": "carlin"}  # only Mute reads it
    path.write_text(register.model_dump_json(), "utf-8")
    hiding.start()
    hiding.tab.judge.resume()
    assert hiding.board() == scored

    hiding.instructor.act("go_to", step="find")
    finder = hiding.student()
    finder.act("attempt", entry_id=entry.id, typed="snow")
    assert finder.finish("attempt", "room")["status"]["state"] == "done"


def test_a_method_that_does_not_train_can_be_handed_in(hiding):
    hiding.with_run(family="other", other_method="null-space", lambda_rep=3).act("hand_in")
    ((rank, *_),) = hiding.board()
    assert rank == "1"


def test_ranking_reads_each_score_only_twice(monkeypatch):
    reads, register = [], Register()
    monkeypatch.setattr(Score, "points", property(lambda s: reads.append(s) or s.by_seed[0]))
    for number in range(100):
        score = Score(by_seed=[number // 2], named=0, kept=1)
        entry = ChallengeEntry(settings={}, description="", score=score)
        register.students[str(number)] = Student(number=number, entry=entry)
    assert [standing.rank for standing in standings(register)][:5] == [1, 1, 3, 3, 5]
    assert len(reads) == 200
