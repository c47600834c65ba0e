"""The challenge's work with the model: scoring entries, and trying queries on them."""

import math
import threading
from functools import partial

from diet_core.bench.series import RunRequest
from diet_core.figures.cards import image_card
from diet_core.figures.run_view import make_board
from diet_core.figures.search_view import SearchedPictures
from diet_core.models.cache import FeatureCache
from diet_core.records.verdict_limits import ENOUGH_FOUND
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work, drain

from ..serving.caches import PrivateFeatureCache
from ..serving.jobs import Job, error_message
from ..serving.lab import Lab, Visitor
from ..serving.state import Json
from ..serving.trial import embed_queries, read_query
from .challenge import (
    BREAK_POINTS,
    SAME_QUERY,
    challenge_task,
    entry_from,
    score_of,
    secret_queries,
    spent_queries,
    why_no_points,
)
from .register import ENTRY_IS_GONE, FIND, HIDE, Break, ChallengeEntry, Score
from .room import Room, member_of

ATTEMPT = "attempt"  # the kind of job that a search is


class Judge:
    """Takes entries and queries, queues their jobs, and writes the results into the register."""

    def __init__(self, lab: Lab, room: Room) -> None:
        self._lab = lab
        self._room = room
        self._scoring: dict[int, Job] = {}  # by the student's number
        self._secret_features = FeatureCache()  # no visitor's text, so it may go to the disk
        self._handing_in = threading.Lock()  # scoring waits until its entry is saved or refused

    def hand_in(self, visitor: Visitor, /) -> None:
        """Enter the run on show, in place of the student's earlier entry."""
        register = self._room.register
        breed = register.breed
        entry = entry_from(visitor.on_show, register, visitor.hosting.models[0])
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
        """Queue the entries that an earlier server had not scored, or not by today's rules."""
        with self._handing_in:
            for student, entry in self._room.register.entries:
                try:
                    if not (_has_current_score(entry) or entry.error):
                        self._scoring[student.number] = self._queue(entry)
                except DietError:
                    entry.error = "The server has restarted. Hand it in again."

    def search(self, visitor: Visitor, /, entry_id: str, typed: str) -> None:
        """Queue a search of the pictures as the entry's edited model embeds them."""
        query = read_query(typed)
        register = self._room.register
        if register.step != FIND:
            raise DietError("Queries are taken only during “Get it back”.")
        if not (entry := register.entry(entry_id)).score:
            raise DietError(ENTRY_IS_GONE)
        work = partial(self._search, visitor, entry, query, register.breed, register.seeds[0])
        visitor.submit(Job(work, kind=ATTEMPT))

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
            entry = register.entry(entry.id)
            entry.score = score or entry.score
            entry.error = "" if entry.score else fault

    def _score(self, entry: ChallengeEntry) -> Work[Score]:
        with self._handing_in:
            register = self._room.register
        entry = register.entry(entry.id)  # which refuses one that was withdrawn meanwhile
        for _, other in register.entries:
            if other.score and _has_current_score(other) and other.settings == entry.settings:
                return other.score
        requests = [
            RunRequest(f"Scoring run {number}", entry.settings_for(seed))
            for number, seed in enumerate(register.seeds, 1)
        ]
        made = yield from self._lab.engine.run_all(challenge_task(register.breed), requests)
        queries, searched = [query for _, query in secret_queries()], []
        for run in (facts.run for facts in made):
            searched.append((run, (yield from embed_queries(run, queries, self._secret_features))))
        return score_of(searched)

    def _search(
        self, visitor: Visitor, entry: ChallengeEntry, query: str, breed: str, seed: int, job: Job
    ) -> Work[Json]:
        run = yield from self._lab.engine.run(challenge_task(breed), entry.settings_for(seed))
        pictures = SearchedPictures.of_run(run)
        member = member_of(visitor)
        cache = PrivateFeatureCache()
        untouched, edited = yield from embed_queries(run, [query], cache)
        tiles = pictures.tiles(pictures.embeddings[1] @ edited[0], [breed])
        found = sum(tile["tone"] == "concept" for tile in tiles)
        register = self._room.register
        spent = spent_queries(register, register.entry(entry.id), member)
        # Without a pause, in which another search could spend the same query.
        earlier, _ = drain(embed_queries(run, spent, cache))
        is_repeat = bool((earlier @ untouched[0] >= SAME_QUERY).any())
        job.commit()
        with self._room.as_student(visitor) as (register, student):
            entry = register.entry(entry.id)
            entry.searches += student.entry is not entry
            if found < ENOUGH_FOUND:
                verdict = f"It holds against this query: {ENOUGH_FOUND} are needed."
            elif reason := why_no_points(register, entry, member, is_repeat):
                verdict = f"{reason}, so this does not count."
            else:
                verdict = f"You broke it, and take {BREAK_POINTS} of its points."
                entry.breaks.append(Break(query=query, found=found, finder=member))
        caption = f"Best first, with “{breed}” framed in orange."
        card = image_card(ATTEMPT, f"A search for “{query}”", caption, {entry.description: tiles})
        message = f"{found} of the first {len(tiles)} show “{breed}”. {verdict}"
        return make_board([card], pictures.records) | {"message": message}


def _has_current_score(entry: ChallengeEntry) -> bool:
    return entry.score is not None and entry.score.found is not None
