"""A finished run as a session holds it."""

import secrets
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from diet_core.config.settings import Settings
from diet_core.data.task import Task
from diet_core.io.link import Link
from diet_core.lessons.recordings import recorded_seed
from diet_core.phrasing import pluralize
from diet_core.records.run import Run
from diet_core.reporting.viewer.view import changed_settings


def run_bytes(run: Run) -> int:
    """Return roughly how much memory a finished run holds."""
    parts = (run.metadata, run.result, *run.epoch_logs)
    arrays = [each for part in parts for each in vars(part).values()]
    arrays += run.result.edit.arrays
    if start := run.metadata.start:
        arrays += start.edit.arrays
    thumbnails = sum(len(image.thumbnail) for image in run.metadata.images)
    return thumbnails + sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))


@dataclass(eq=False)
class StoredRun:
    """A finished run, and what was asked for to get it."""

    run: Run
    settings: Settings  # before the run filled its defaults in
    task: Task | None = None  # unknown for a run that was loaded from a file
    link: Link | None = None  # to its task
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    number: int = 0  # among the visitor's runs
    is_cached: bool = False  # it is an identical run that was made earlier
    mapping: "Future[np.ndarray] | None" = None
    map_error: str = ""

    @property
    def name(self) -> str:
        origin = "" if self.task else " (loaded)"
        return f"{self.number or 'Recording'}: {self.run.metadata.method_title}{origin}"

    @cached_property
    def label(self) -> str:
        """Its name and concepts, and all in which it differs from the page's first settings."""
        metadata = self.run.metadata
        shots = metadata.settings.shots
        differences = [
            pluralize(shots, "shot") if 0 < shots != Settings().shots else "",
            changed_settings(metadata.settings, Settings(seed=recorded_seed())),
            "after an earlier run" if metadata.start else "",
        ]
        return ", ".join(filter(None, [self.name, metadata.subject, *differences]))

    @cached_property
    def bytes(self) -> int:
        return run_bytes(self.run)
