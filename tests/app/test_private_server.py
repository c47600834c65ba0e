"""A server that listens on loopback alone: behind a proxy, when it stops, and its threads."""

import os
import signal
import threading

import pytest
import torch
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from app.server import build, launch
from app.serving.hosting import Hosting
from app.serving.lab import Lab
from benchmarks.load.page_client import PageClient
from benchmarks.load.running import running_app
from diet_core.data.files import ImageFile
from diet_core.models import backbone, loading
from diet_core.utils.paths import ASSETS


@pytest.fixture(scope="module")
def private(tiny):
    lab = Lab(Hosting(models=(tiny(),)))
    launch(demo := build(lab))
    yield lab, demo.local_url
    demo.close()


def visitor(address, **headers):
    page = PageClient(address)
    page.http.headers.update(headers)
    page.choose(epochs=1, per_class=1, shots=2)
    return page


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "192.0.2.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"Host": "lab.example"},
        {"Origin": "https://lab.example"},
    ],
)
def test_a_request_through_a_proxy_gets_the_public_limits(private, tiny, headers):
    stranger, owner = visitor(private[1], **headers), visitor(private[1])
    for page in (stranger, owner):
        page.choose(model=tiny("clip"))
    assert "offers only" in stranger.estimate()
    assert "offers only" in stranger.unlearn()["refusal"]
    assert "Takes up to" in owner.estimate()


def test_the_endpoint_has_those_limits_too(private, tiny):
    client = Client(private[1], headers={"X-Real-IP": "192.0.2.1"}, verbose=False)
    with pytest.raises(AppError, match="offers only"):
        client.predict(settings={"model": tiny("clip")}, api_name="/unlearn")


def test_an_estimate_reads_no_picture(private, birds, monkeypatch):
    page = visitor(private[1])
    page.upload(birds[:4], "bird", "flag")
    opened, read = [], ImageFile.read
    monkeypatch.setattr(ImageFile, "read", lambda file: opened.append(file) or read(file))
    assert "Takes up to" in page.estimate()
    assert [file for file in opened if not file.path.is_relative_to(ASSETS)] == []


def test_only_the_job_thread_touches_the_device(private, birds, monkeypatch):
    lab, address = private
    threads = set()

    def noting(function):
        def noted(*arguments, **options):
            threads.add(threading.current_thread().name)
            return function(*arguments, **options)

        return noted

    monkeypatch.setattr(loading, "_loaded", {})
    monkeypatch.setattr(torch.cuda, "is_available", noting(torch.cuda.is_available))
    monkeypatch.setattr(torch.nn.functional, "linear", noting(torch.nn.functional.linear))
    monkeypatch.setattr(torch.nn.Module, "__call__", noting(torch.nn.Module.__call__))
    for name in ("raw_bytes", "copy_sharing_weights"):  # for the fingerprint, and for bfloat16
        monkeypatch.setattr(backbone, name, noting(getattr(backbone, name)))
    lab.scheduler.submit(lab.start_up)

    page = visitor(address)
    page.choose(steps=1)
    run = page.make_run()
    page.choose(seed=9, precision="bfloat16")
    assert "Takes up to" in page.estimate()
    page.choose(precision="float32")
    page.act("search", run=run, query="a pug", backwards=False)
    for board in (page.try_pictures(run, birds[:1]), page.state()["run"]["search"], page.draw()):
        assert board["status"]["state"] == "done"
    assert page.compare("ga")["status"]["state"] == "done"
    assert page.download(run).is_finished
    assert {name[:9] for name in threads} == {"diet-jobs"}


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
@pytest.mark.slow
def test_nothing_of_a_visitor_outlives_the_server(tiny, birds, tmp_path):
    def serve_and_stop(signal_number):
        with running_app(DIET_MODELS=tiny(), TMPDIR=str(tmp_path)) as (address, server):
            assert pictures_on_disk() == 0
            page = visitor(address)
            page.upload(birds[:2])
            page.send("pictures", birds[2:3])  # and never claimed
            client = Client(address, verbose=False, download_files=False)
            pictures, settings = [handle_file(birds[3])], {"epochs": 1}
            client.predict("bird", "flag", pictures, settings, api_name="/unlearn")
            assert pictures_on_disk() == 4
            server.send_signal(signal_number)
            assert server.wait(60) == -signal_number

    def pictures_on_disk():
        contents = {path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        return sum(path.read_bytes() in contents for path in birds)

    serve_and_stop(signal.SIGKILL)
    assert pictures_on_disk() == 4
    serve_and_stop(signal.SIGTERM)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
