"""A server with a room and a small model, which can be restarted."""

import time

import pytest

from app.server import build, launch, pages
from app.serving.hosting import Hosting
from app.serving.lab import Lab
from benchmarks.load.page_client import PageClient


class Classroom:
    def __init__(self, model):
        self.model = model
        self.start()

    def start(self):
        self.demo = build(Lab(Hosting(is_public=True, models=(self.model,), has_room=True)))
        launch(self.demo)
        self.tab = pages[self.demo].tabs["room"]
        self.room = self.tab.room
        self.instructor = PageClient(self.demo.local_url).join(key=self.room.key)

    def stop(self):
        self.demo.close()
        self.room.close()

    def student(self, member=""):
        return PageClient(self.demo.local_url).join(member)

    def with_run(self, **choices):
        """A student who has made a run for the challenge."""
        student = self.student()
        student.arrive(fragment=student.state("room")["challenge"]["link"])
        student.choose(**{"epochs": 2, "per_class": 1} | choices)
        student.make_run()
        return student

    def board(self, page=None):
        """The board's texts, once every entry has its score."""
        for _ in range(600):
            (card,) = (page or self.instructor).state("room")["challenge"]["board"]["cards"]
            rows = [[c if isinstance(c, str) else c.get("text") for c in r] for r in card["rows"]]
            if not any("Being scored…" in row for row in rows):
                return rows
            time.sleep(0.1)
        raise TimeoutError


@pytest.fixture(scope="package")
def server(tiny):
    classroom = Classroom(tiny())
    yield classroom
    classroom.room.end()
    classroom.stop()


@pytest.fixture
def classroom(server):
    server.room.end()
    return server
