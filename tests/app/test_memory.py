"""The memory budget: a visitor makes room only among their own work."""

from dataclasses import replace

import numpy as np
import pytest

from app.serving import memory
from app.serving.jobs import RUN
from app.serving.memory import bytes_in
from app.serving.sessions import SessionStore, StoredRun
from diet_core import DietError
from diet_core.data.limits import MEGABYTE
from diet_core.records.edit import Edit


def edit_of(megabytes):
    """Return an edit that counts as this large, and takes no memory."""
    return Edit(tensors={"weight": np.broadcast_to(np.uint8(0), megabytes * MEGABYTE)})


@pytest.fixture
def store():
    return SessionStore()


@pytest.fixture
def add(store, tiny_run):
    def add_run(visitor, megabytes, is_public=True):
        result = replace(tiny_run.result, edit=edit_of(megabytes))
        stored = StoredRun(replace(tiny_run, result_if_finished=result), tiny_run.settings)
        store.store(store.get(visitor), stored, is_public)
        return stored

    return add_run


@pytest.fixture
def leave_room(lab, monkeypatch):
    def limit(page, size):
        others = lab.sessions._held_by_others(lab.sessions.get(page.visitor))
        monkeypatch.setattr(memory, "BUDGET_BYTES", sum(others.values()) + 2 * size)

    return limit


def test_a_run_that_cannot_fit_is_refused_and_deletes_nothing(store, add):
    others, own = add("a", 100), add("b", 10)
    with pytest.raises(DietError, match=r"more than the 2\d\d\.\d MB .* Nothing was deleted"):
        add("b", 820)
    assert (store.get("a").runs, store.get("b").runs) == ([others], [own])


def test_a_visitor_loses_only_their_own_oldest_runs_and_leaves_room(store, add):
    others = add("a", 200)
    own = [add("b", 60) for _ in range(10)]
    newcomers = add("c", 60)
    assert [store.get(name).runs for name in "abc"] == [[others], own[-3:], [newcomers]]


def test_a_full_server_takes_no_more_from_a_visitor_than_their_new_run_needs(store, add):
    own = [add("a", 50) for _ in range(5)]
    add("b", 170)
    add("c", 80)
    latest = add("a", 50)
    assert store.get("a").runs == [*own[1:], latest]


def test_on_ones_own_machine_the_latest_run_is_kept_whatever_its_size(store, add):
    others = add("a", 100)
    add("b", 10, is_public=False)
    latest = add("b", 820, is_public=False)
    assert (store.get("a").runs, store.get("b").runs) == ([others], [latest])


def test_a_shared_run_counts_once(store, add):
    shared = add("a", 290)
    for name in "bcd":
        store.store(store.get(name), StoredRun(shared.run, shared.settings), is_public=True)
    assert store.allowance(store.get("e"), is_public=False) == 600 * MEGABYTE - shared.bytes


def test_an_audit_never_displaces_its_own_run(store, add):
    audited, _ = add("a", 100), add("a", 100)
    store.reserve(store.get("a"), audited.id, "audit", 150 * MEGABYTE, is_public=True)
    assert store.get("a").runs == [audited]


def test_the_run_that_a_run_went_on_from_counts(small_task, tiny_run):
    start = small_task.after(tiny_run).start
    small, large = (
        replace(tiny_run, metadata=replace(tiny_run.metadata, start=replace(start, edit=edit)))
        for edit in (edit_of(0), edit_of(1))
    )
    assert bytes_in(large) - bytes_in(small) == MEGABYTE


def test_a_growing_run_is_refused_before_its_end(visit, lab, leave_room):
    other, page = visit(), visit(epochs=200, brake=False)
    kept = other.make_run()
    leave_room(page, 20_000)
    assert "Nothing was deleted" in page.unlearn()["status"]["text"]
    assert lab.sessions.get(page.visitor).latest(RUN).progress.done < 100
    assert other.download(kept).is_finished


def test_a_comparison_names_the_runs_that_do_not_fit(visit, leave_room):
    page = visit(seed=4321)
    leave_room(page, 100)
    assert "was left out: This needs more" in page.compare("diet")["status"]["text"]


@pytest.mark.parametrize("work", ["audit", "draw"])
def test_audits_and_drawings_are_counted(visit, lab, leave_room, work):
    page = visit(steps=1, experiment="run", seed=len(work) + 1234)
    run, session = page.make_run(), lab.sessions.get(page.visitor)
    assert getattr(page, work)()["status"]["state"] == "done"
    assert sum(session.holdings().values()) > session.runs[0].bytes + 10_000
    page.act("remove", run=run)
    assert run not in [run_id for run_id, _ in session.result_bytes]

    newcomer = visit(steps=1)
    newcomer.make_run()
    leave_room(newcomer, 100)
    assert "Nothing was deleted" in getattr(newcomer, work)()["status"]["text"]
