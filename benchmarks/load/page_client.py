"""A visitor without a browser, who sends the requests that the page sends."""

import io
import json
import re
import secrets
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx

from diet_core import Run, load_run

Json = dict[str, Any]


class RefusedError(Exception):
    """The server's refusal, in the words that the page would show."""


class PageClient:
    """One visitor, with a form of their own. `latencies` has the seconds of each request."""

    def __init__(self, address: str, password: str | None = None) -> None:
        self.session, self.visitor = secrets.token_hex(6), secrets.token_hex(16)
        self.latencies: list[float] = []
        headers = {"X-Diet-Visitor": self.visitor}
        self.http = httpx.Client(base_url=address, timeout=120, headers=headers, verify=False)
        if password:
            self.http.post("/login", data={"username": "any", "password": password})
        config = self.http.get("/config").raise_for_status().json()
        self.components = {
            component["id"]: component["props"] for component in config["components"]
        }
        self.events = [event for event in config["dependencies"] if event["backend_fn"]]
        self.values = {key: props.get("value") for key, props in self.components.items()}
        self.parts: Json = {}

    def join(self, member: str = "", key: str = "") -> "PageClient":
        """Join a live class: as another tab of that member's browser, or with the key."""
        self.member = member or secrets.token_hex(16)
        self.http.headers.update({"X-Diet-Member": self.member, "X-Diet-Key": key})
        return self

    def choose(self, **values: Any) -> None:
        """Set controls, by their names in the form."""
        self.values |= {self._find(name): value for name, value in values.items()}

    def value(self, name: str) -> Any:
        return self.values[self._find(name)]

    def press(self, button: str) -> None:
        self._fire(lambda event: (self._find(button), "click") in map(tuple, event["targets"]))

    def change(self, name: str, value: Any) -> None:
        """Set a control and send its input event, which may change other controls."""
        self.choose(**{name: value})
        self._fire(lambda event: (self._find(name), "input") in map(tuple, event["targets"]))

    def arrive(self, **caller: Any) -> Json:
        """Returns the server's answer, and fills the form in."""
        header = self._find("header")
        (answer,) = self._fire(lambda event: event["targets"] == [[header, "submit"]], caller)
        named = {props.get("elem_id") for props in self.components.values()}
        for name, update in answer["updates"].items():
            if name in named and "value" in update:
                self.choose(**{name: update["value"]})
        return answer

    def estimate(self) -> str:
        plan = self._find("estimate")
        self._fire(lambda event: plan in event["outputs"] and len(event["targets"]) > 1)
        return re.sub("<.*?>", "", self.values[plan])

    def state(self, tab: str = "unlearn", lesson: str = "first-run") -> Json:
        """Poll the state, and return its panels with their cached parts filled in."""

        def resolved(node: Any) -> Any:
            if not isinstance(node, dict):
                return node
            if "part" in node:
                return used.setdefault(
                    node["part"], node.get("value", self.parts.get(node["part"]))
                )
            return {key: resolved(child) for key, child in node.items()}

        used: Json = {}
        asked = {"place": {"tab": tab, "lesson": lesson}, "have": list(self.parts)}
        answer = self._post("state", json=asked).json()
        panels, self.parts, self.pause = resolved(answer["panels"]), used, answer["pause"]
        return panels

    def wait_for_model(self) -> None:
        """Wait until the server has loaded it, after which it asks for fewer polls."""
        while self.state() and self.pause < 5:
            time.sleep(0.2)

    def follow(self, panel: str = "run", tab: str = "unlearn", **place: str) -> Iterator[Json]:
        """A panel's state as it changes, up to the end of its job."""
        while True:
            yield (board := self.state(tab, **place)[panel])
            if "stop" not in board:
                return
            time.sleep(self.pause)

    def finish(self, *panel_and_tab: str, **place: str) -> Json:
        return list(self.follow(*panel_and_tab, **place))[-1]

    def act(self, action: str, /, **arguments: Any) -> httpx.Response:
        return self._post("do", json={"action": action, "arguments": arguments})

    def send(self, purpose: str, paths: Sequence[Path]) -> Json:
        """Uploads files, and returns the arguments that claim them."""
        batch = secrets.token_hex(16)
        for place, path in enumerate(paths):
            self._post(f"upload/{purpose}/{batch}/{place}", content=path.read_bytes())
        return {"purpose": purpose, "batch": batch, "names": [path.name for path in paths]}

    def upload(self, paths: Sequence[Path], concept: str = "", keep: str = "") -> None:
        """Start again with no pictures, and then add these."""
        self.choose(upload="")
        self.add_pictures(paths, concept, keep)

    def add_pictures(self, paths: Sequence[Path], concept: str = "", keep: str = "") -> None:
        in_use = {name: self.value(name) for name in ("upload", "newest_upload")}
        self.act("pictures", **self.send("pictures", paths), **in_use)
        self.arrive()
        self.choose(**{n: v for n, v in {"concept": concept, "names": keep}.items() if v})

    def unlearn(self) -> Json:
        """Returns the stage at the end."""
        self.press("Unlearn")
        return self.finish()

    def make_run(self) -> str:
        stage = self.unlearn()
        assert stage["status"]["text"].startswith("Finished"), (stage["status"], stage["refusal"])
        assert not stage["refusal"]
        return stage["run"]["id"]

    def audit(self) -> Json:
        self.press("Run the audit")
        return self.finish("audit", "audit")

    def compare(self, *methods: str, button: str = "Compare methods") -> Json:
        self.choose(methods=list(methods))
        self.press(button)
        return self.finish("comparison", "compare")

    def compare_shots(self, *methods: str) -> Json:
        return self.compare(*methods, button="Compare 1 to 16 shots")

    def subspaces(self) -> Json:
        self.arrive(tab="subspaces")
        return self.finish("subspaces", "subspaces")

    def draw(self) -> Json:
        self.press("Draw it")
        return self.finish("drawing", "draw")

    def try_pictures(self, run: str, paths: Sequence[Path]) -> Json:
        self.act("trial", run=run, **self.send("trial", paths))
        while "stop" in (board := self.state()["run"]["trial"]):
            time.sleep(0.05)
        return board

    def load_run(self, path: Path, **more: Any) -> Json:
        self.act("run", **self.send("run", [path]), **more)
        return self.state()["run"]

    def zip_of(self, run: str, kind: str = "run") -> bytes:
        return self.act("download", run=run, kind=kind).content

    def download(self, run: str) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            zipfile.ZipFile(io.BytesIO(self.zip_of(run))).extractall(folder)
            return load_run(folder)

    def leave(self) -> None:
        """Press “Delete my work now”."""
        self.act("delete")

    def _post(self, path: str, **content: Any) -> httpx.Response:
        started = time.perf_counter()
        answer = self.http.post(f"/lab/{path}", **content)
        self.latencies.append(time.perf_counter() - started)
        if answer.status_code in (400, 410):
            raise RefusedError(answer.json()["refusal"])
        return answer.raise_for_status()

    def _find(self, name: str) -> int:
        return next(
            key
            for key, props in self.components.items()
            if name == props.get("elem_id")
            or (props["name"], props.get("value")) == ("button", name)
        )

    def _fire(self, is_wanted: Callable[[Json], bool], caller: Json | None = None) -> list[Any]:
        event, started = next(filter(is_wanted, self.events)), time.perf_counter()
        data = [{"visitor": self.visitor, "tab": "unlearn", **(caller or {})}]
        data += [self.values[key] for key in event["inputs"][1:]]
        session = {"session_hash": self.session}
        joining = json.dumps(session | {"data": data, "fn_index": event["id"]})
        as_json = {"Content-Type": "application/json"}
        self.http.post(
            "/gradio_api/queue/join", content=joining, headers=as_json
        ).raise_for_status()
        with self.http.stream("GET", "/gradio_api/queue/data", params=session) as stream:
            messages = (json.loads(line[5:]) for line in stream.iter_lines() if line)
            end = next(message for message in messages if message["msg"] == "process_completed")
        self.latencies.append(time.perf_counter() - started)
        if not end["success"]:
            raise RefusedError(end["output"]["error"])
        for key, output in zip(event["outputs"], end["output"]["data"], strict=False):
            is_update = isinstance(output, dict) and "__type__" in output
            self.values[key] = output.get("value", self.values.get(key)) if is_update else output
        return end["output"]["data"]
