import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from diet_core import DietError, build, load_run, save_run
from diet_core.io.edit_files import edit_hash
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.records.edit import Edit
from diet_core.takedown.policy import Takedown, policy_of, read_policy
from diet_core.takedown.scanner import stored_scanner

ONE = 'model = "m"\n[[concept]]\nname = "pug"\n'


def test_a_policy_is_read_as_it_was_meant(built):
    assert policy_of(built).takedowns == (
        Takedown("bird", ("birb",), ("feathered thing, with wings",), ("a bird on a wire",)),
        Takedown("zorblax", (), (), ()),
    )
    assert policy_of(built).labels == ("flag", "house")
    assert policy_of(built).must_work == ("a red house", "soup; or stew, hot")
    assert (built.metadata.history[0].settings.method, built.settings.method) == ("guarded", "mute")


def test_names_and_descriptions_are_muted_and_the_rest_is_not(built):
    texts = ["bird", "birb", "zorblax", "feathered thing, with wings", *policy_of(built).must_work]
    model = load_base_model(built)
    before, after = (embed_texts(model, edit, texts) for edit in (Edit(), built.result.edit))
    cosines = (before * after).sum(-1)
    assert (cosines[:4].max() < 0.9, cosines[4:].min() > 0.99) == (True, True)


def test_the_run_keeps_its_policy(built, policy_folder, tmp_path, diet):
    save_run(built, tmp_path / "run")
    again = load_run(tmp_path / "run")
    assert policy_of(again) == policy_of(built)
    assert (stored_scanner(again).directions == stored_scanner(built).directions).all()
    assert (tmp_path / "run/policy.toml").read_bytes() == (
        policy_folder / "policy.toml"
    ).read_bytes()
    assert "diet build" in diet("repeat", tmp_path / "run", "--out", tmp_path / "new")[1]


@pytest.mark.parametrize("version", [3, 4])
def test_a_saved_policy_opens_whole(tmp_path, version):
    sample = Path(__file__).parents[1] / "samples" / f"run-v{version}-policy"
    save_run(load_run(sample), tmp_path)
    run = load_run(tmp_path)
    assert policy_of(run).takedowns[0].also == ("birb",)
    for name in ("policy.toml", "arrays.safetensors"):
        assert (tmp_path / name).read_bytes() == (sample / name).read_bytes()
    then, now = (json.loads((folder / "run.json").read_bytes()) for folder in (sample, tmp_path))
    assert then["policy"] == now["policy"]
    guarded, mute = run.metadata.history
    assert (guarded.concepts, mute.queries.further_names["bird"]) == (("bird",), ("birb",))
    assert run.metadata.is_history_complete


def test_a_policy_that_lists_other_concepts_than_its_run_is_refused(built):
    attachment = built.attachments["policy"]
    damaged = replace(attachment, record={**attachment.record, "takedowns": []})
    with pytest.raises(DietError, match="damaged"):
        policy_of(replace(built, attachments={"policy": damaged}))


@pytest.mark.slow
def test_withdrawing_a_concept_gives_the_edit_of_a_policy_that_never_had_it(
    built, policy_folder, tmp_path
):
    """The other is built elsewhere, in another order, with empty caches and on one core."""
    text = (policy_folder / "policy.toml").read_text("utf-8")
    head, bird, zorblax = text.split("[[concept]]")
    for name, concepts in {
        "more": [bird, 'name = "kazoo"\n', zorblax],
        "never": [zorblax, bird],
    }.items():
        shutil.copytree(policy_folder, tmp_path / name)
        (tmp_path / name / "policy.toml").write_text("[[concept]]\n".join([head, *concepts]))
    more = build(tmp_path / "more" / "policy.toml")
    withdrawn = build(policy_folder / "policy.toml")
    elsewhere = {"DIET_CACHE": str(tmp_path / "cache"), "LOKY_MAX_CPU_COUNT": "1"}
    command = ["build", tmp_path / "never" / "policy.toml", "--out", tmp_path / "run"]
    subprocess.run(
        [sys.executable, "-m", "diet_core.cli", *command],
        env=os.environ | elsewhere | {"OMP_NUM_THREADS": "2", "PYTHONHASHSEED": "7"},
        check=True,
    )
    file, digest = edit_hash(withdrawn.result.edit)
    assert json.loads((tmp_path / "run" / "run.json").read_bytes())["files"][file] == digest
    assert edit_hash(built.result.edit)[1] == digest != edit_hash(more.result.edit)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE + "also = [\n", "not TOML"),
        (ONE + 'pictures = "C:\\users"\n', "line 4.*with /"),
        (ONE + 'picture = "x"', r"concept 1 \(“pug”\): .*Did you mean pictures"),
        (ONE + 'pictures = "gone"', r"concept 1 \(“pug”\): .*there is no .*gone"),
        (ONE + 'pictures = "empty"', "no pictures in"),
        (ONE + 'labels = "x"', "above the first"),
        (ONE + "also = [3]", "texts in quotes"),
        (ONE + 'also = "raichu, ash ketchum"', r'as in also = \["one", "another"\]'),
        (ONE + 'must_fail = "must-fail.txt"', "must_fail takes a list"),
        (ONE + 'must_fail = ["must-fail.txt"]', "reads no file"),
        (ONE + 'must_fail = ["""one\ntwo"""]', "several lines"),
        (ONE + '[[concept]]\nname = "Pug"', "concept 2 .*same name"),
        (ONE + "[[concept]]\nalso = []", "concept 2: It needs name"),
        ('labels = "gone.txt"\n' + ONE, "labels = .*there is no"),
        ('must_work = "work.txt"\n' + ONE, "“pug” is in must_work"),
        ('must_work = "blank.txt"\n' + ONE, "blank.txt lists nothing"),
        ('labels = "blank.txt"\n' + ONE, "blank.txt lists nothing"),
        (ONE.replace("[[concept]]", "[concept]"), "double brackets"),
        (ONE.replace("model", "modle"), "Did you mean model"),
        (ONE.partition("\n")[2], "needs model"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "work.txt").write_text("Pug\n")
    (tmp_path / "blank.txt").touch()
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(DietError, match=f"^policy.toml.*{message}"):
        read_policy(tmp_path / "policy.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "café,\xa0open\n\ntea\n"),
        ("q.txt", '"café, open"\ntea\n'),
        ("q.txt", "query\tcount\ncafé, open\t3\ntea\t1\n"),
        ("q.csv", "Query\ncafé, open\ntea\n"),
        ("q.csv", '# Searches\n#\n"café, open"\ntea\n'),
        ("q.csv", 'count,query\n3,"café, open"\n1,tea\n'),
        ("q.csv", "Searches, May\n\nquery;count\ncafé, open;3\ntea;1\n"),
    ],
)
def test_files_are_read_however_they_were_saved(encoding, name, content, tmp_path):
    text = f'must_work = "{name}"\n{ONE}also = ["salamèche"]\n'
    (tmp_path / "policy.toml").write_text(text, encoding, newline="\r\n")
    (tmp_path / name).write_text(content, encoding, newline="\r\n")
    policy = read_policy(tmp_path / "policy.toml").policy
    assert (policy.takedowns[0].also, policy.must_work) == (("salamèche",), ("café, open", "tea"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.json", '["a cat", "tea"]', "JSON"),
        ("q.txt", '{"query": "a cat"}\n{"query": "tea"}', "JSON"),
        ("q.py", "queries = [\n    'a cat',\n]", "program"),
        ("q.xml", "<queries>\n<q>tea</q>\n</queries>", "XML"),
        ("q.yaml", "queries:\n- a cat\n- tea", "bullet"),
        ("q.txt", "  90 a cat\n   3 tea", "number in front"),
        ("q.txt", "a cat\t90\ntea\t3", "second column"),
        ("q.txt", "Search term,Count\na cat,90\ntea,3", "a count"),
        ("q.csv", "# Site search\n#\nSearch term,Count\ntea,3", "2 cells, and not 1"),
        ("q.csv", 'query,count\n"a cat,90\ntea,3\n"soup",1', '“"a cat,90” has a stray quote'),
        ("q.csv", "query,count\na dog, wet,90", "3 cells, and not 2"),
        ("q.csv", "count\n90\n3", "only numbers"),
        ("q.csv", "query,query\na cat,tea", "several columns"),
        ("q.csv", "query,count\ntea,3\nTotal,3", "a total"),
    ],
)
def test_what_is_no_list_of_queries_is_refused_with_the_form(name, content, message, tmp_path):
    (tmp_path / "policy.toml").write_text(f'must_work = "{name}"\n{ONE}')
    (tmp_path / name).write_text(content)
    with pytest.raises(DietError, match=f"{name} is not a list.*{message}.*one query on each"):
        read_policy(tmp_path / "policy.toml")


def test_a_list_of_queries_is_read_word_for_word(tmp_path):
    queries = ["2 dogs", '12" pizza', "query", "#sunset", "[draft] logo", "route 66"]
    (tmp_path / "policy.toml").write_text(f'labels = "l.txt"\nmust_work = "q.txt"\n{ONE}')
    (tmp_path / "q.txt").write_text("\n".join(queries))
    (tmp_path / "l.txt").write_text('[\n  "cat",\n  "dog",\n]\n')
    policy = read_policy(tmp_path / "policy.toml").policy
    assert (policy.must_work, policy.labels) == (tuple(sorted(queries)), ("cat", "dog"))
