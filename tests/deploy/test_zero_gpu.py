"""An assembled Space under the real `spaces` package, which forks and pickles as on ZeroGPU.

Hugging Face's scheduler is a mock, and the worker is given the CPU in place of a GPU.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pytest

from app.room.register import HIDE
from app.serving.zero_gpu import ZeroGpu
from benchmarks.load.page_client import PageClient
from benchmarks.load.running import running_app
from diet_core import Settings, unlearn
from diet_core.course.recordings import recorded_seed
from diet_core.data.task import breeds_task
from diet_core.deploy.space import assemble_space
from diet_core.drawing import MOST_STEPS
from diet_core.drawing.sheet import DrawingSettings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="ZeroGPU is Linux"),
]

WITHOUT_A_GPU = """
import runpy, spaces.zero.torch as gpu
gpu.init = gpu.move = lambda *_, **__: None
runpy.run_path("app.py", run_name="__main__")
"""


class FakeZeroGpuApi(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        status = 200
        self.server.calls.append((url.path, {k: v[0] for k, v in parse_qs(url.query).items()}))
        answer = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "token"}
        if url.path == "/schedule":
            self.server.has_free_gpu.wait(60)
        if url.path == "/schedule" and not self.server.has_quota:
            status = 429
            answer = {"left": 0, "wait": 60}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def scheduler():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeZeroGpuApi) as server:
        server.calls = []
        server.has_quota = True
        server.has_free_gpu = threading.Event()
        server.has_free_gpu.set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def space(scheduler, tiny, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    assemble_space(home / "space")
    (home / "cgroup").write_text("0::/space\n")
    with running_app(
        (sys.executable, "-c", WITHOUT_A_GPU),
        home / "space",
        HOME=str(home),
        PYTHONPATH="",
        DIET_PUBLIC="1",
        DIET_ROOM="1",
        GRADIO_SERVER_NAME="127.0.0.1",
        DIET_CACHE=str(home / "cache"),
        DIET_MODELS=tiny(),
        SPACES_ZERO_GPU="true",
        SPACES_ZERO_DEVICE_API_URL=f"http://127.0.0.1:{scheduler.server_port}",
        ZEROGPU_PROC_SELF_CGROUP_PATH=str(home / "cgroup"),
    ) as running:
        yield running


@pytest.fixture
def page(space):
    page = PageClient(space[0])
    page.http.headers["X-IP-Token"] = "the.e30.visitor"
    page.choose(epochs=3, per_class=2, brake=False)
    return page


def test_a_run_and_its_audit_are_made_in_a_fork(page, space, scheduler, tiny):
    run = page.make_run()
    settings = Settings(model=tiny(), epochs=3, per_class=2, brake=False, seed=recorded_seed())
    alone = unlearn(breeds_task(), settings)
    assert np.array_equal(page.download(run).result.image_embeddings, alone.result.image_embeddings)
    assert page.audit()["board"]["message"].startswith("Audited")

    paths = [path for path, _ in scheduler.calls]
    asked = dict(scheduler.calls)
    assert paths == ["/startup-report", "/schedule", "/allow", "/release", "/schedule", "/release"]
    assert asked["/schedule"]["token"] == "the.e30.visitor"
    assert int(asked["/allow"]["pid"]) != space[1].pid


def test_a_drawing_is_made_in_a_fork(page, scheduler):
    scheduler.calls.clear()
    page.choose(steps=2)
    assert page.draw()["board"]["message"].startswith("Drawn")
    assert [path for path, _ in scheduler.calls].count("/schedule") == 1


def test_a_comparison_is_one_call(page, scheduler):
    scheduler.calls.clear()
    assert page.compare_shots("diet")["board"]["message"].startswith("Finished 5")
    assert [path for path, _ in scheduler.calls].count("/schedule") == 1


def test_others_are_served_while_one_waits_for_a_gpu(page, space, scheduler, birds):
    other = PageClient(space[0])
    other.http.headers.update({"X-IP-Token": page.http.headers["X-IP-Token"]})
    other.choose(epochs=1, per_class=1)
    run = other.make_run()
    page.choose(seed=5)
    scheduler.has_free_gpu.clear()
    try:
        page.press("Unlearn")
        lines = (update["status"] for update in page.follow())
        next(line for line in lines if "Waiting for a GPU" in line["text"])
        assert other.try_pictures(run, birds[:1])["status"]["state"] == "done"
        assert next(lines)["state"] == "running"
    finally:
        scheduler.has_free_gpu.set()
    assert list(lines)[-1]["state"] == "done"


def test_the_time_asked_covers_the_work_on_the_cpu_and_leaves_half_a_days_quota(
    tiny_run, small_task
):
    import spaces

    def asked(lend, *arguments):
        gpu, seconds = ZeroGpu.__new__(ZeroGpu), []
        gpu._in_worker = lambda *given: seconds.append(given[-1]) or (_ for _ in ())
        list(lend(gpu, *arguments, None))
        return seconds[0]

    def for_runs(count=1, **changes):
        settings = Settings(model=tiny_run.settings.model, **changes)
        return asked(ZeroGpu.lend_for_runs, small_task, count * [settings])

    audits = [asked(ZeroGpu.lend_for_audit, tiny_run, concepts) for concepts in (1, 3, 100)]
    assert for_runs() < for_runs(method="mute")
    assert for_runs() < audits[0] < audits[1]
    drawing = DrawingSettings(model=tiny_run.settings.model, steps=MOST_STEPS)
    longest = (for_runs(30, depth="all"), asked(ZeroGpu.lend_for_drawing, drawing, 4), audits[2])
    hardware = json.loads((Path(spaces.__file__).parent / "zero" / "configs.json").read_bytes())
    factor = max(gpu_kind["duration_factor"] for gpu_kind in hardware)
    assert max(longest) * factor <= 120 / 2


def test_a_hand_in_is_charged_to_the_student(page, space, scheduler):
    page.join().act("rename", nickname="Owl")  # which saves the class, with its key
    cache = psutil.Process(space[1].pid).environ()["DIET_CACHE"]
    (class_file,) = Path(cache, "classes").glob("*.json")
    instructor = PageClient(space[0]).join(key=json.loads(class_file.read_bytes())["key"])
    instructor.act("go_to", step=HIDE)
    page.arrive(fragment=page.state("room")["challenge"]["link"])
    page.choose(epochs=2, per_class=1)
    page.make_run()
    scheduler.calls.clear()
    del page.http.headers["X-IP-Token"]  # which only Gradio's own requests carry
    assert page.act("hand_in").is_success
    while "Being scored" in json.dumps(page.state("room")["challenge"]):
        time.sleep(0.1)
    assert dict(scheduler.calls)["/schedule"]["token"] == "the.e30.visitor"


def test_stop_crosses_the_fork(page):
    page.choose(epochs=200, depth="all")
    page.press("Unlearn")
    next(update for update in page.follow() if update["status"]["text"].startswith("Training"))
    page.act("stop", kind="run")
    assert page.download(page.finish()["run"]["id"]).result.ending == "stopped"


def test_messages_come_back_whole(page, scheduler, monkeypatch):
    page.choose(depth="9")
    assert "this model has 3 blocks" in page.unlearn()["status"]["text"]
    monkeypatch.setattr(scheduler, "has_quota", False)
    assert "exceeded your ZeroGPU quota" in page.unlearn()["status"]["text"]
