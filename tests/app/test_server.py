"""A public server with a password and a small model, met over HTTP."""

import time
import zipfile

import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from app.serving.jobs import Job
from benchmarks.load.page_client import PageClient, RefusedError
from diet_core import Settings, Task, load_run, unlearn
from diet_core.utils.paths import cache_folder
from tests.app.conftest import ENDLESS, PASSWORD


@pytest.fixture(scope="module")
def client(address):
    return Client(address, auth=("any", PASSWORD), verbose=False)


def eventually(is_so):
    deadline = time.monotonic() + 30
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_so()


def test_it_listens_on_loopback_and_asks_for_the_password(address):
    assert address.startswith("http://127.0.0.1:")
    for password in (None, "wrong"):
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            PageClient(address, password)
    for path in ("state", "do", f"upload/run/{'a' * 32}/0"):
        answer = httpx.post(f"{address}lab/{path}", json={}, headers={"X-Diet-Visitor": "a" * 32})
        assert answer.status_code == 401


def test_a_visitor_cannot_name_a_folder_or_another_model(visit, client, tiny):
    for model in (tiny("clip"), "someone/something"):
        assert "offers only" in visit(model=model).unlearn()["refusal"]
        with pytest.raises(AppError, match="offers only"):
            client.predict(settings={"model": model}, api_name="/unlearn")


def test_an_identical_run_comes_from_the_cache_and_says_so(visit):
    first = visit(seed=5)
    second = visit(seed=5)
    third = visit(seed=5)
    third.choose(names="flag, fruit")
    assert "cache" not in first.unlearn()["status"]["text"]
    assert "cache" in second.estimate()
    assert "from the cache" in second.unlearn()["status"]["text"]
    assert "cache" not in third.unlearn()["status"]["text"]


def test_uploads_leave_nothing_behind(visit, lab, birds):
    page = visit()
    page.upload(birds[:2], "bird", "flag")
    page.make_run()  # the built-in images that check for damage are now cached
    shared = set(cache_folder().rglob("*"))
    page.upload(birds[2:4], "my own bird", "a private name")
    run = page.make_run()
    folder = lab.sessions.get(page.visitor).folder
    assert len(list(folder.rglob("*.entry"))) == 4  # the earlier run can still be audited
    page.leave()
    assert not folder.exists()
    with pytest.raises(RefusedError, match="was deleted"):
        page.download(run)
    assert set(cache_folder().rglob("*")) == shared


def test_leaving_frees_the_queue_for_the_next(visit):
    first = visit(**ENDLESS)
    second = visit(**ENDLESS, seed=1)
    for page in (first, second):
        page.press("Unlearn")
    lines = (stage["status"]["text"] for stage in second.follow())
    assert next(lines) == "Waiting: number 1 in the queue…"
    first.leave()
    next(line for line in lines if line.startswith("Training"))
    second.act("stop", kind="run")
    assert list(lines)[-1].startswith("Stopped: ")


def test_a_program_gets_the_run_that_the_library_makes(client, tiny, birds, tmp_path):
    settings = {"epochs": 2, "seed": 1, "shots": 2}
    summary, archive = client.predict(
        concept="bird",
        keep=["flag", "fruit"],
        pictures=list(map(handle_file, birds[:3])),
        settings=settings,
        api_name="/unlearn",
    )
    zipfile.ZipFile(archive).extractall(tmp_path)
    task = Task.from_pictures(birds[:3], "bird", "flag, fruit")
    ours = unlearn(task, Settings(model=tiny(), **settings))
    assert (summary["retain"], summary["from_cache"]) == (["flag", "fruit"], False)
    np.testing.assert_allclose(
        load_run(tmp_path).result.image_embeddings, ours.result.image_embeddings, atol=1e-5
    )


def test_a_programs_images_need_a_concept(client, birds):
    with pytest.raises(AppError, match="no name"):
        client.predict(keep="flag, fruit", pictures=[handle_file(birds[0])], api_name="/unlearn")


def test_jobs_of_another_kind_leave_a_run_alone(visit, lab):
    page = visit(**ENDLESS, seed=3)
    page.press("Unlearn")
    for _ in range(10):
        lab.visitor(page.visitor, None).submit(Job(lambda _: (yield from ()), kind="other"))
    assert page.state()["run"]["status"]["state"] in ("waiting", "running")
    page.leave()


def test_a_program_that_cancels_frees_its_job(client, lab):
    call = client.submit(settings=ENDLESS | {"seed": 2}, api_name="/unlearn")
    assert eventually(call.outputs)
    (job,) = (job for lane in lab.scheduler._lanes for job in lane.jobs if job.is_active)
    call.cancel()
    assert eventually(lambda: not job.is_active)
    assert job.state == "cancelled"


def test_cancelling_one_call_leaves_the_clients_others(client, lab):
    first = client.submit(settings=ENDLESS | {"seed": 4}, api_name="/unlearn")
    assert eventually(first.outputs)
    others = [
        client.submit(settings=ENDLESS | {"seed": seed, "epochs": epochs}, api_name="/unlearn")
        for seed, epochs in ((5, 200), (6, 20))
    ]
    assert eventually(lambda: all(call.outputs() for call in others))
    first.cancel()
    others[0].cancel()
    summary, _ = others[1].result(timeout=120)
    assert summary["settings"]["seed"] == 6
    assert eventually(lambda: lab.scheduler.load == 0)


def test_a_list_of_concepts_is_forgotten_together(client):
    settings = {"epochs": 1, "per_class": 1}
    summary, _ = client.predict(concept=["bird", "flag"], settings=settings, api_name="/unlearn")
    assert summary["concepts"] == ["bird", "flag"]


def test_arguments_of_the_wrong_kind_are_named(client, birds):
    for pictures in (handle_file(birds[0]), str(birds[0]), [str(birds[0])], 3):
        with pytest.raises(AppError, match="pictures should be a list of files"):
            client.predict(concept="bird", keep="flag", pictures=pictures, api_name="/unlearn")
    with pytest.raises(AppError, match="concept should be a name"):
        client.predict(concept={"bird": 1}, api_name="/unlearn")


def test_subspaces_search_loose_uploads_too(visit, birds):
    page = visit(source="own")
    assert "the cats and dogs are searched" in page.subspaces()["status"]["text"]
    page.upload(birds[:3], "my bird")
    board = page.subspaces()
    assert ("searched as “my bird”" in board["status"]["text"], board["refusal"]) == (True, "")
