"""The app, with jobs that a test can hold, since a small model would outrun a busy browser."""

import math
import sys
import time
from pathlib import Path


class Hold:
    """How many results a visitor's job may show before it waits. A Stop still gets through."""

    def __init__(self, path):
        self.path = path
        self.command = (sys.executable, "-m", __name__, str(path))
        self.release()

    def after(self, editions):
        self.path.write_text(str(editions))

    def release(self):
        self.after(math.inf)


def serve_held(path):
    from app.server import build, serve
    from app.serving.jobs import PAUSE_SECONDS, Job

    step = Job.step

    def step_unless_held(job):
        most = float(path.read_text() or 0)  # it is empty while a test writes it
        if job.owner and job.is_active and not job.stop_requested and job.edition >= most:
            job.resumes_at = time.monotonic() + PAUSE_SECONDS
        else:
            step(job)

    Job.step = step_unless_held
    serve(build())


if __name__ == "__main__":
    serve_held(Path(sys.argv[1]))
