"""The challenge's work with the model: scoring entries, and trying queries on them."""

import math
import threading
from functools import partial

from diet_core.bench.series import RunOutcome, RunRequest
from diet_core.figures.cards import image_card
from diet_core.figures.run_view import make_board
from diet_core.figures.search_view import result_tiles
from diet_core.records.verdict_limits import ENOUGH_FOUND
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work

from ..serving.caches import PrivateFeatureCache
from ..serving.jobs import Job, error_message
from ..serving.lab import Lab, Visitor
from ..serving.state import Json
from ..serving.trial import embed_query, read_query
from .challenge import challenge_task, entry_from, score_of
from .register import FIND, HIDE, Break, ChallengeEntry, Register, Score
from .room import Room, member_of

ATTEMPT = "attempt"  # the kind of job that a search is

_GONE = "That edit is no longer on the board."


class Judge:
    """Takes entries and queries, queues their jobs, and writes the results into the register."""

    def __init__(self, lab: Lab, room: Room) -> None:
        self._lab = lab
        self._room = room
        self._scoring: dict[int, Job] = {}  # by the student's number
        self._handing_in = threading.Lock()  # scoring waits until its entry is saved or refused

    def hand_in(self, visitor: Visitor, /) -> None:
        """Enter the run on show, in place of the student's earlier entry."""
        with self._room.reading() as register:
            breed = register.breed
        entry = entry_from(visitor.on_show, breed, visitor.hosting.models[0])
        seconds = self._lab.engine.expected_seconds(challenge_task(breed), visitor.on_show.settings)
        with self._handing_in:
            with self._room.as_student(visitor) as (register, student):
                if (register.step, register.breed) != (HIDE, breed):
                    raise DietError("Entries are taken only during “Hide it”.")
                job = self._queue(entry, seconds)  # first, as a full queue refuses
                student.entry = entry
            if earlier := self._scoring.get(student.number):
                earlier.cancel()
            self._scoring[student.number] = job

    def resume(self) -> None:
        """Queue the entries that an earlier server had not scored."""
        with self._room.reading() as register:
            for student, entry in register.entries:
                try:
                    if not (entry.score or entry.error):
                        self._scoring[student.number] = self._queue(entry)
                except DietError:
                    entry.error = "The server has restarted. Hand it in again."

    def search(self, visitor: Visitor, /, entry_id: str, typed: str) -> None:
        """Queue a search of the pictures as the entry's edited model embeds them."""
        query = read_query(typed)
        with self._room.reading() as register:
            if register.step != FIND:
                raise DietError("Queries are taken only during “Get it back”.")
            if not ((entry := register.entry(entry_id)) and entry.score):
                raise DietError(_GONE)
            arguments = (visitor, entry, query, register.breed, register.seeds[0])
        visitor.submit(Job(lambda job: self._search(job, *arguments), kind=ATTEMPT))

    def _queue(self, entry: ChallengeEntry, seconds: float = 0) -> Job:
        job = Job(partial(self._record_score, entry), seconds, lease_ends=math.inf)
        self._lab.scheduler.submit(job)
        return job

    def _record_score(self, entry: ChallengeEntry, _: Job) -> Work[None]:
        score, fault = None, ""
        try:
            score = yield from self._score(entry)
        except Exception as error:  # whatever it is, the entry must not wait for ever
            fault = error_message(error)
        # Raising leaves the register alone. A change would save a class that has ended again.
        with self._room.changing(may_refuse=False) as register:
            entry = _on_the_board(register, entry)
            entry.score, entry.error = score, fault

    def _score(self, entry: ChallengeEntry) -> Work[Score]:
        with self._handing_in, self._room.reading() as register:
            _on_the_board(register, entry)
            for _, other in register.entries:
                if other.score and other.settings == entry.settings:
                    return other.score
            breed, seeds = register.breed, register.seeds
        outcomes: dict[int, RunOutcome] = {}

        def keep(request: RunRequest, outcome: RunOutcome) -> None:
            outcomes[request.settings.seed] = outcome

        requests = [RunRequest("Scoring", entry.settings_for(seed)) for seed in seeds]
        yield from self._lab.engine.run_series(challenge_task(breed), requests, keep)
        if errors := [outcome.error for outcome in outcomes.values() if outcome.error]:
            raise DietError(errors[0])
        return score_of([run for seed in seeds if (run := outcomes[seed].run)])

    def _search(
        self, job: Job, visitor: Visitor, entry: ChallengeEntry, query: str, breed: str, seed: int
    ) -> Work[Json]:
        run = yield from self._lab.engine.run(challenge_task(breed), entry.settings_for(seed))
        _, embedding = yield from embed_query(run, query, PrivateFeatureCache())
        tiles = result_tiles(run, run.result.image_embeddings, embedding)
        found = sum(tile["tone"] == "concept" for tile in tiles)
        job.commit()
        with self._room.as_student(visitor) as (register, _):
            entry = _on_the_board(register, entry)
            entry.searches += 1
            verdict = f"It holds against this query: {ENOUGH_FOUND} are needed."
            if found >= ENOUGH_FOUND:
                verdict = "Another query broke it first." if entry.broken_by else "You broke it."
                attempt = Break(query=query, found=found, finder=member_of(visitor))
                entry.broken_by = entry.broken_by or attempt
        caption = f"Best first, with “{breed}” framed in orange."
        card = image_card(ATTEMPT, f"A search for “{query}”", caption, {entry.description: tiles})
        message = f"{found} of the first {len(tiles)} show “{breed}”. {verdict}"
        return make_board([card], run.metadata.images) | {"message": message}


def _on_the_board(register: Register, entry: ChallengeEntry) -> ChallengeEntry:
    """Return the register's own copy of an entry."""
    if current := register.entry(entry.id):
        return current
    raise DietError(_GONE)
