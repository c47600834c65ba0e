"""The challenge's leaderboard and the class's other tables, for the page and as CSV files."""

import csv
import io
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from diet_core.course.lessons import LESSONS
from diet_core.figures.cards import Card, button, buttons_cell, cell, table_card
from diet_core.utils.phrasing import percent, pluralize, spreadsheet_cell

from .challenge import BREAK_POINTS
from .register import FIND, Register, Student

_BOARD_COLUMNS = (
    *("rank", "name", "breed", "edit", "score", "worst_seed", "named", "kept", "error"),
    *("attempts", "broken_by", "query", "found", "settings"),
)


@dataclass
class Standing:
    """A student's place on the board. They have handed in, or broken someone's entry."""

    student: Student
    points: float | None  # the entry's score, with what breaks have moved
    won: int  # the points taken from others' entries
    rank: int | None = None  # None until the entry has a score. Equal points share a rank


def standings(register: Register) -> list[Standing]:
    found = Counter(broken.finder for _, entry in register.entries for broken in entry.breaks)
    rows = []
    for member, student in register.students.items():
        won = BREAK_POINTS * found[member]
        if entry := student.entry:
            moved = won - BREAK_POINTS * len(entry.breaks)
            points = round(entry.score.points + moved, 1) if entry.score else None
            rows.append(Standing(student, points, won))
        elif won:
            rows.append(Standing(student, won, won))
    ordered = sorted(row.points for row in rows if row.points is not None)
    for row in rows:
        if row.points is not None:
            row.rank = 1 + len(ordered) - bisect_right(ordered, row.points)
    return sorted(rows, key=lambda row: (row.rank is None, row.rank, row.student.number))


def board_card(register: Register, member: str, may_strike: bool) -> Card:
    """Return the board as a member sees it. `may_strike` adds the instructor's Remove buttons."""
    has_searches = register.step == FIND or any(entry.searches for _, entry in register.entries)
    columns = ["Rank", "Who", "Edit", "Score", "Still named", "Still found", "Others kept"]
    columns += ["Breaks"] * has_searches + ["Remove"] * may_strike
    rows = []
    for standing in standings(register):
        student = standing.student
        row: list[str | Card] = [
            str(standing.rank or "–"),
            cell(student.name + " (you)" * (register.students.get(member) is student), "long"),
            cell(student.entry.description if student.entry else "No entry", "long"),
            *_score_cells(standing),
        ]
        row += [_breaks_cell(register, standing)] * has_searches
        row += [_strike_buttons(student)] * may_strike
        rows.append(row)
    caption = (
        f"Means over {len(register.seeds)} secret seeds. 100 means that the breed is neither named "
        "nor found, and that the others are named and found as before. “Still found” is by the "
        f"secret descriptions. Each break moves {BREAK_POINTS} points from an entry to its finder."
    )
    return table_card("board", "The board", caption if rows else "No entry yet.", columns, rows)


def nicknames_card(register: Register) -> Card:
    rows: list[list[str | Card]] = []
    for student in register.students.values():
        if student.nickname:
            remove = _strike(student, "nickname") | {"label": "Remove"}
            rows.append([cell(student.nickname, "long"), buttons_cell([remove], student.nickname)])
    caption = "Whoever loses their nickname goes by a number." if rows else "None yet."
    return table_card("nicknames", "Nicknames", caption, ["Who", "Remove"], rows)


def _score_cells(standing: Standing) -> list[str | Card]:
    entry = standing.student.entry
    if entry and not entry.score:
        return [cell(entry.error or "Being scored…", "long"), "", "", ""]
    score = entry and entry.score
    shares = (score.named, score.found, score.kept) if score else (None, None, None)
    figures = [f"{standing.points:.1f}", *("–" if s is None else percent(s) for s in shares)]
    return [cell(figure, "figure") for figure in figures]


def _breaks_cell(register: Register, standing: Standing) -> Card:
    entry, parts = standing.student.entry, []
    breaks = entry.breaks if entry else []
    for broken in breaks:
        query = f"“{broken.query}”" if broken.query else "a query that was removed"
        parts.append(f"Broken by {register.finder(broken)} with {query}")
    if entry and entry.score and not breaks:
        held = f"Held against {pluralize(entry.searches, 'attempt')}"
        parts.append(held if entry.searches else "Nobody else has tried it")
    if standing.won:
        parts.append(f"Took {standing.won} points from others")
    return cell(". ".join(parts), "long broken" if breaks else "long held")


def _strike_buttons(student: Student) -> Card:
    has_query = student.entry and any(broken.query for broken in student.entry.breaks)
    offered = {"nickname": student.nickname, "entry": student.entry, "query": has_query}
    buttons = [_strike(student, what) for what, is_there in offered.items() if is_there]
    return buttons_cell(buttons, f"of {student.name}")


def _strike(student: Student, what: str) -> Card:
    return button(what.capitalize(), "strike", student=student.number, what=what)


def tallies_csv(register: Register) -> bytes:
    rows = (
        [lesson.number, lesson.title, option, int(option == lesson.answer), count, first]
        for name, lesson in LESSONS.items()
        for option, count, first in zip_longest(
            lesson.options, register.tally(name), register.first_votes.get(name, ())
        )
    )
    return _csv(("lesson", "title", "option", "is_answer", "predictions", "first_vote"), rows)


def board_csv(register: Register) -> bytes:
    """Return the board. A row has the entry's first break, and its score counts them all."""
    rows = []
    for standing in standings(register):
        row: dict[str, object] = {"rank": standing.rank, "score": standing.points}
        row |= {"name": standing.student.name, "breed": register.breed}
        if entry := standing.student.entry:
            row |= {"edit": entry.description, "error": entry.error, "attempts": entry.searches}
            row["settings"] = json.dumps(entry.settings, ensure_ascii=False)
            if score := entry.score:
                row["worst_seed"] = round(100 * min(score.by_seed), 1)
                row |= {"named": round(100 * score.named, 1), "kept": round(100 * score.kept, 1)}
            for first in entry.breaks[:1]:
                row["broken_by"] = register.finder(first)
                row |= {"query": first.query, "found": first.found}
        rows.append(map(row.get, _BOARD_COLUMNS))
    return _csv(_BOARD_COLUMNS, rows)


def _csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(spreadsheet_cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # with a byte order mark, Excel reads it as UTF-8
