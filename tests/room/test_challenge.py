import csv
import io
import json
import time
from dataclasses import replace

import numpy as np
import pytest

from app.room import judge
from app.room.board import standings
from app.room.challenge import score_of, secret_queries
from app.room.register import ChallengeEntry, Register, Score, Student
from benchmarks.load.page_client import RefusedError
from benchmarks.quality.challenge import points
from diet_core import Settings
from diet_core.audit.exact_tests import hypergeometric_quantile
from diet_core.models.zero_shot import accuracy_by_role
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
    seeds = tuple(hiding.room.register.seeds)
    expected = points("samoyed", Settings(model=hiding.model, epochs=2), seeds)
    assert [row[:4] for row in hiding.board(students[1])] == [
        ["1", name, "DIET, Epochs: 2", f"{expected:.1f}"]
        for name in ("Student 1", "Student 2 (you)")
    ]
    with pytest.raises(RefusedError, match="has entries"):
        hiding.instructor.act("choose_breed", value="birman")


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


def test_the_instructor_can_allow_diet_alone(hiding):
    other = hiding.with_run(family="other", other_method="ga")
    hiding.instructor.act("choose_methods", value="diet")
    with pytest.raises(RefusedError, match="use DIET"):
        other.act("hand_in")
    assert "Try DIET" in other.state("room")["challenge"]["rules"]
    hiding.instructor.act("choose_methods", value="any")
    other.act("hand_in")
    with pytest.raises(RefusedError, match="other methods"):
        hiding.instructor.act("choose_methods", value="diet")


@pytest.mark.parametrize(
    ("edit", "expected"), [("none", 0), ("perfect", 100), ("name alone", 66.7), ("all texts", 0)]
)
def test_the_score_of_planted_edits(recording, edit, expected):
    metadata = recording.metadata
    texts = np.eye(13, dtype=np.float32)  # the last direction is no breed's
    images = texts[metadata.labels]
    queries = texts[[metadata.class_names.index(breed) for breed, _ in secret_queries()]]
    images_after, texts_after, queries_after = images.copy(), texts[:12].copy(), queries.copy()
    if edit == "perfect":
        images_after[metadata.labels == 0] = texts[12] - texts[0]
    elif edit != "none":
        texts_after[0] = -texts[0]
        is_muted = [edit == "all texts" or query == "pug" for _, query in secret_queries()]
        queries_after[is_muted] *= -1
    before = accuracy_by_role(images @ texts[:12].T, metadata.images)
    after = accuracy_by_role(images_after @ texts_after.T, metadata.images)
    run = replace(
        recording,
        metadata=replace(metadata, image_embeddings=images, accuracy=before),
        epoch_logs=(replace(recording.epoch_logs[-1], accuracy=after),),
        result_if_finished=replace(recording.result, image_embeddings=images_after),
    )
    assert score_of([(run, (queries, queries_after))]).points == expected


def test_a_break_moves_points_once_and_stays_through_a_restart(hiding, monkeypatch):
    author, rival = hiding.with_run(), hiding.with_run(epochs=1)
    author.act("rename", nickname="=1+1")
    for student in (author, rival):
        student.act("hand_in")
    scored = {row[1]: float(row[3]) for row in hiding.board()}
    assert "dog" not in json.dumps(author.state("room"))
    hiding.instructor.act("go_to", step="find")
    with pytest.raises(RefusedError, match="only during"):
        author.act("hand_in")
    key = hiding.room.key
    hiding.stop()
    hiding.start()
    assert hiding.room.key == key
    author, finder = hiding.student(author.member), hiding.student()
    targets = finder.state("room")["challenge"]["targets"]
    first, second = (one["id"] for one in sorted(targets, key=lambda one: one["label"]))
    monkeypatch.setattr(judge, "SAME_QUERY", 0.9999)  # to a random model, all texts are alike

    def search(who, target, query, enough=0):
        monkeypatch.setattr(judge, "ENOUGH_FOUND", enough)  # and it finds nothing
        who.act("attempt", entry_id=target, typed=query)
        return who.finish("attempt", "room")["status"]["text"]

    assert "It holds" in search(finder, first, "a secret", enough=9)
    assert "your own entry" in search(author, first, "snow")
    assert "You broke it" in search(finder, first, "snow")
    assert "broken this entry already" in search(finder, first, "cloud")
    assert "same query" in search(finder, second, "Snow")
    assert "same query" in search(hiding.student(), first, "snow")
    rows = {row[1]: row for row in hiding.board()}
    moved = {name: float(row[3]) - scored.get(name, 0) for name, row in rows.items()}
    assert moved == pytest.approx({"=1+1": -5, "Student 2": 0, "Student 3": 5})
    assert rows["=1+1"][7] == "Broken by Student 3 with “snow”"

    saved = hiding.instructor.act("download_class", table="board").content.decode("utf-8-sig")
    assert saved.splitlines()[0] == (
        "rank,name,breed,edit,score,worst_seed,named,kept,error,attempts,"
        "broken_by,query,found,settings"
    )
    (row,) = (row for row in csv.DictReader(io.StringIO(saved)) if row["query"])
    assert [row[key] for key in ("name", "attempts", "query")] == ["'=1+1", "4", "snow"]
    assert float(row["score"]) == float(rows["=1+1"][3])
    assert "secret" not in hiding.room._file.path.read_text("utf-8")

    finder.leave()
    assert "Broken by someone with a query that was removed" in str(hiding.board())
    assert "snow" not in hiding.room._file.path.read_text("utf-8")


@pytest.mark.parametrize(
    "score", [None, Score(by_seed=[1], named=0, kept=1)], ids=["none", "older"]
)
def test_an_entry_without_a_current_score_gets_one_after_a_restart(hiding, score):
    hiding.with_run().act("hand_in")
    scored = hiding.board()
    hiding.stop()
    path = hiding.room._file.path
    register = Register.model_validate_json(path.read_bytes())
    register.entries[0][1].score = score
    path.write_text(register.model_dump_json(), "utf-8")
    hiding.start()
    hiding.tab.judge.resume()
    while hiding.tab.judge._scoring[1].is_active:
        time.sleep(0.05)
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


def test_ranking_reads_each_score_only_once(monkeypatch):
    reads, register = [], Register()
    monkeypatch.setattr(Score, "points", property(lambda s: reads.append(s) or s.by_seed[0]))
    for number in range(100):
        score = Score(by_seed=[number // 2], named=0, kept=1)
        entry = ChallengeEntry(settings={}, description="", score=score)
        register.students[str(number)] = Student(number=number, entry=entry)
    assert [standing.rank for standing in standings(register)][:5] == [1, 1, 3, 3, 5]
    assert len(reads) == 100
