import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from diet_core import DietError, audit_run, patch, save_run
from diet_core.audit.registry import Concept
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.records.edit import Edit
from diet_core.takedown import checks
from diet_core.takedown.checks import ConceptSearches, IndexRecord, IndexSearches, Search
from diet_core.takedown.policy import policy_of
from diet_core.takedown.scanner import stored_scanner
from diet_core.utils.errors import DietWarning
from tests.takedown.conftest import BIRDS, with_scanner


def audited(diet, saved, index, *flags):
    out = index.with_suffix(".json")
    status, _ = diet("audit", "--run", saved, "--index", index, "--out", out, "--force", *flags)
    report = json.loads(out.read_bytes())
    findings = {(finding["key"], finding["concept"]): finding for finding in report["findings"]}
    return status, report, findings


def test_the_figures_are_those_of_plain_searches(run, saved, embeddings, diet, tmp_path):
    np.save(index := tmp_path / "index.npy", embeddings)
    wordings = "; ".join(f"{{}} number {number}" for number in range(13))
    _, report, findings = audited(diet, saved, index, "--wording", wordings)
    assert report["index"]["concept_rows"] == {"bird": "the scan", "zorblax": "the scan"}
    assert (report["index"]["rows_to_patch"], report["policy_sha256"]) == (4, policy_of(run).sha256)
    fitted, held_out = (findings[key, "bird"]["parts"] for key in ("fitted", "held_out"))
    assert list(fitted) == ["bird", "a photo of a bird.", "birb", "feathered thing, with wings"]
    assert {"a bird on a wire", "bird number 12"} <= held_out.keys()

    sides = ((Edit(), embeddings), (run.result.edit, patch(run, embeddings)))

    def first(query, pool):
        for edit, rows in sides:
            scores = rows[pool] @ embed_texts(load_base_model(run), edit, [query])[0]
            yield set(pool[np.argsort(-scores)[:16]])

    for query, shares in (fitted | held_out).items():
        assert shares == [len(rows & {*BIRDS}) / 16 for rows in first(query, np.arange(200))]
    for query, (_, kept) in findings["must_work", None]["parts"].items():
        assert kept == len(set.intersection(*first(query, np.setdiff1d(range(200), BIRDS)))) / 16


def test_an_index_that_is_already_patched_still_has_its_rows(run, embeddings, tmp_path):
    np.save(index := tmp_path / "index.npy", patch(run, embeddings).astype(np.float16))
    summary = audit_run(run, index=index, checks="patched_rows", concept="bird")
    assert summary.checks[0].status == "pass"
    assert "It has 4 rows, by the scan" in summary.checks[0].explanation
    assert "needs no patch" in summary.conclusion


def test_labels_show_what_the_scan_missed_and_that_gates_a_release(run, embeddings, diet, tmp_path):
    labels = ["Birds" if row in BIRDS else "other" for row in range(200)]
    table = pa.table({"embedding": embeddings.tolist(), "label": labels})
    pq.write_table(table, index := tmp_path / "index.parquet")
    scanner = stored_scanner(run)
    blind = with_scanner(run, replace(scanner, offsets=scanner.offsets + 9))
    for name, candidate, expected in (("seeing", run, 0), ("blind", blind, 3)):
        save_run(candidate, tmp_path / name)
        flags = ("--strict", "--checks", "patched_rows", "--concept", "bird")
        status, report, _ = audited(diet, tmp_path / name, index, *flags)
        assert (status, report["index"]["concept_rows"]["bird"]) == (expected, "the label column")


@pytest.mark.parametrize("labelled", [0, 5, 200])
def test_a_takedown_that_leaves_the_concept_on_top_fails_however_many_rows_are_labelled(
    run, embeddings, labelled, diet, tmp_path
):
    """The planted edit changes nothing. The labelled birds are the weakest."""
    nothing = {name: (down, 0 * up) for name, (down, up) in run.result.edit.factors.items()}
    planted = replace(
        run.result, edit=Edit(nothing), image_embeddings=run.metadata.image_embeddings
    )
    save_run(replace(run, result_if_finished=planted), tmp_path / "run")
    birds = (
        embeddings[BIRDS[0]] + np.linspace(0, 0.3, 200)[:, None] * run.metadata.text_embeddings[0]
    )
    others = np.tile(np.delete(embeddings, BIRDS, 0), (10, 1))
    labels = ["bird"] * labelled + [None] * (200 + len(others) - labelled)
    table = pa.table({"embedding": list(np.vstack([birds, others])), "label": labels})
    pq.write_table(table, index := tmp_path / "index.parquet")
    flags = ("--strict", "--checks", "must_fail", "--concept", "bird")
    status, _, findings = audited(diet, tmp_path / "run", index, *flags)
    assert (status, findings["fitted", "bird"]["parts"]["a photo of a bird."]) == (3, [1, 1])


@pytest.mark.parametrize("form", ["hub numbers", "hub lists", "folders", "bytes", "bare numbers"])
def test_labels_are_found_in_each_form(run, embeddings, form, tmp_path, recwarn):
    is_bird = np.isin(range(200), [*BIRDS[:2], 7])  # the scan misses row 7
    classes = {"names": ["other", "bird"], "_type": "ClassLabel"}
    labels, feature = {
        "hub numbers": (is_bird.astype(int), classes),
        "hub lists": ([[int(each)] for each in is_bird], {"feature": classes, "_type": "List"}),
        "bare numbers": (is_bird.astype(int), {}),
        "bytes": ([b"bird" if each else b"other" for each in is_bird], {}),
        "folders": (np.where(is_bird, "bird", "other"), {}),
    }[form]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    table = pa.table({"embedding": list(embeddings), "label": labels}, metadata=metadata)
    pq.write_to_dataset(table, tmp_path, partition_cols=["label"] if form == "folders" else None)
    (found,) = audit_run(run, index=tmp_path, checks="patched_rows", concept="bird").checks
    if form == "bare numbers":
        assert "4 rows, by the scan" in found.explanation
        assert "holds numbers and no names" in str(recwarn.pop(DietWarning).message)
    else:
        assert "5 rows, 3 by the label column and 2 more by the scan" in found.explanation


def test_many_wrong_hits_do_not_hide_labelled_rows():
    searches = ConceptSearches(500, 10, [Search("q", 16, 4, True, 4)], [], [])
    index = IndexSearches(IndexRecord("", "", 2000, 0, 0, {}), {"pug": searches}, {}, 0, 0)
    assert index.most_allowed(500) > 4
    assert checks.fitted(Concept(0, "pug"), index).status == "fail"


@pytest.mark.parametrize(
    ("rows", "total", "found", "status"),
    [(16, 2000, 1, "pass"), (16, 2000, 3, "fail"), (99, 10**6, 1, "fail"), (1, 100, 1, "fail")],
)
def test_a_query_may_find_only_what_chance_would(rows, total, found, status):
    fitted, held_out = ([Search("q", 16, found, True)] * count for count in (3, 2))
    searches = ConceptSearches(rows, 0, fitted, held_out, [])
    index = IndexSearches(IndexRecord("", "", total, 0, 0, {}), {"pug": searches}, {}, 0, 0)
    for question in (checks.fitted, checks.held_out):
        assert question(Concept(0, "pug"), index).status == status


@pytest.mark.parametrize(("same", "status"), [(96, "pass"), (93, "unmeasured"), (80, "fail")])
def test_other_rows_have_to_keep_their_labels(same, status):
    index = IndexSearches(IndexRecord("", "", 100, 0, 0, {}), {}, {}, 100, same)
    assert checks.labels(index).status == status


def test_one_broken_query_fails_among_many_that_work():
    kept = {f"query {number}": 1.0 for number in range(99)}
    index = IndexSearches(IndexRecord("", "", 0, 0, 0, {}), {}, kept | {"tea": 0.4}, 0, 0)
    found = checks.must_work(index)
    assert (found.status, "left for “tea”" in found.sentence) == ("fail", True)


def test_a_check_of_an_index_needs_one(run):
    with pytest.raises(DietError, match="--index"):
        audit_run(run, checks="must_fail")
