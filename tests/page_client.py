"""A visitor without a browser, who sends the requests that the page sends."""

import base64
import io
import json
import re
import secrets
import tempfile
import time
import zipfile

import httpx

from diet_core import load_run

POLL_SECONDS, FAR_BACK_POLL_SECONDS = 0.3, 1  # as in following.js


class PageClient:
    def __init__(self, address, password=None):
        self.http = httpx.Client(base_url=address, timeout=120)
        self.session, self.visitor, self.latencies = secrets.token_hex(6), secrets.token_hex(16), []
        if password:
            self.http.post("/login", data={"username": "any", "password": password})
        config = self.http.get("/config").raise_for_status().json()
        self.components = {each["id"]: each["props"] for each in config["components"]}
        self.events = config["dependencies"]
        self.values = {key: props.get("value") for key, props in self.components.items()}

    def choose(self, **values):
        """By a control's element id, or by its label."""
        self.values |= {self._find(name): value for name, value in values.items()}

    def upload(self, paths):
        self.choose(**{"picture-upload": self._send(paths), "Pictures": "own"})
        return self._event("source-note", by="picture-upload")

    def try_pictures(self, run, paths):
        return self.call("try_pictures", run=run, upload=self._send(paths))

    def load_run(self, path, **more):
        return self.call("load_run", upload=self._send([path]), **more)

    def estimate(self):
        return self._event("estimate")["text"]

    def unlearn(self):
        return self._event("stage", by="Unlearn")

    def audit(self, run):
        self.choose(**{"audit-choice": {"chosen": f"{run} 0"}})
        return self._event("audit", by="Run the audit")

    def compare(self, *methods):
        self.choose(methods=list(methods))
        return self._event("compare-status", by="Compare methods")

    def compare_shots(self, *methods):
        self.choose(methods=list(methods))
        return self._event("compare-status", by="Compare 1 to 16 shots")

    def subspaces(self):
        return self._event("subspaces", by="Phrase to search for")

    def draw(self):
        return self._event("drawing", by="Draw it")

    def draw_forgetting(self, run):
        self.choose(**{"audit-choice": {"chosen": f"{run} 0"}})
        return self._event("forgetting", by="Draw before and after")

    def lesson(self, number):
        self.choose(lessons=str(number))
        return self._event("lesson", by="Run it")

    def call(self, name, **data):
        place = {"component_id": self._find("connection"), "fn_name": name}
        started = time.perf_counter()
        answer = self.http.post(
            "/gradio_api/component_server/",
            json=place | {"data": data | {"visitor": self.visitor}, "session_hash": self.session},
        )
        self.latencies.append(time.perf_counter() - started)
        return answer.raise_for_status().json()

    def follow(self, job):
        """Each answer, up to the final one."""
        seen = ""
        while True:
            answer = self.call("poll", job=job, seen=seen)
            seen = answer.get("version", seen)
            yield answer
            if answer["state"] not in ("waiting", "running"):
                return
            time.sleep(FAR_BACK_POLL_SECONDS if answer["ahead"] > 1 else POLL_SECONDS)

    def finish(self, started):
        assert "job" in started, started
        return list(self.follow(started["job"]))[-1]

    def zip_of(self, run, kind="run"):
        return base64.b64decode(self.call("download", run=run, kind=kind)["content"])

    def download(self, run):
        with tempfile.TemporaryDirectory() as folder:
            zipfile.ZipFile(io.BytesIO(self.zip_of(run))).extractall(folder)
            return load_run(folder)

    def leave(self):
        """Press “Delete my work now”."""
        assert self.call("delete_work") == {"state": "done"}

    def _send(self, paths):
        files = []
        for path in paths:
            sent = {"files": (secrets.token_hex(16), path.read_bytes())}
            (stored,) = self.http.post("/gradio_api/upload", files=sent).json()
            files.append({"stored": stored, "name": path.name})
        return {"files": files}

    def _find(self, name):
        return self._all(name)[0]

    def _all(self, name):
        return [
            key
            for key, props in self.components.items()
            if name in (props.get("elem_id"), props.get("label"))
            or (props.get("name") == "button" and props.get("value") == name)
        ]

    def _event(self, output, by=None):
        """Fire the event that `by` starts and that fills `output`, and return the new value."""
        wanted, started = self._find(output), time.perf_counter()
        event = next(
            each
            for each in self.events
            if wanted in each["outputs"]
            and any(by is None or key in self._all(by) for key in self._triggers(each))
        )
        data = [self.values[key] for key in event["inputs"]]
        body = {"data": data, "session_hash": self.session}
        send = self._send_through_queue if event["backend_fn"] else self._send_directly
        outputs = send(event, body)
        self.latencies.append(time.perf_counter() - started)
        return outputs[event["outputs"].index(wanted)]

    def _triggers(self, event):
        """The ids of the components that start an event, or the chain that it is a step of."""
        if event["trigger_after"] is None:
            return [key for key, _ in event["targets"]]
        earlier = next(each for each in self.events if each["id"] == event["trigger_after"])
        return self._triggers(earlier)

    def _send_directly(self, event, body):
        """As connection.js does."""
        name = re.search(r"dietSender\.send\('(\w+)'", event["js"])[1]
        headers = {"X-Diet-Visitor": self.visitor}
        answer = self.http.post(f"/gradio_api/run/{name}", json=body, headers=headers)
        assert answer.is_success, answer.text
        return answer.json()["data"]

    def _send_through_queue(self, event, body):
        self.call("introduce", page=self.session)
        joining = body | {"fn_index": event["id"]}
        self.http.post("/gradio_api/queue/join", json=joining).raise_for_status()
        session = {"session_hash": self.session}
        with self.http.stream("GET", "/gradio_api/queue/data", params=session) as stream:
            messages = (json.loads(line[5:]) for line in stream.iter_lines() if line)
            end = next(each for each in messages if each["msg"] == "process_completed")
        assert end["success"], end
        return end["output"]["data"]
