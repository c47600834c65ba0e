"""The challenge's leaderboard and the class's other tables, for the page and as CSV files."""

import csv
import io
import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from diet_core.course.lessons import LESSONS_BY_NUMBER
from diet_core.figures.cards import Card, button, buttons_cell, cell, table_card
from diet_core.utils.phrasing import percent, pluralize, spreadsheet_cell

from .register import FIND, ChallengeEntry, Register, Student

_BOARD_COLUMNS = (
    *("rank", "name", "breed", "edit", "score", "worst_seed", "named", "kept", "error"),
    *("attempts", "broken_by", "query", "found", "settings"),
)


@dataclass(frozen=True)
class Standing:
    """An entry's place on the board."""

    rank: int | None  # None until it has a score. Equal scores share a rank
    student: Student
    entry: ChallengeEntry


def standings(register: Register) -> list[Standing]:
    points = sorted(entry.score.points for _, entry in register.entries if entry.score)

    def rank(entry: ChallengeEntry) -> int | None:
        return 1 + len(points) - bisect_right(points, entry.score.points) if entry.score else None

    rows = (Standing(rank(entry), student, entry) for student, entry in register.entries)
    return sorted(rows, key=lambda row: (row.rank is None, row.rank, row.student.number))


def board_card(register: Register, member: str, may_strike: bool) -> Card:
    """Return the board as a member sees it. `may_strike` adds the instructor's Remove buttons."""
    has_searches = register.step == FIND or any(entry.searches for _, entry in register.entries)
    columns = ["Rank", "Who", "Edit", "Score", "Worst seed", "Still named", "Others kept"]
    columns += ["Did it hold?"] * has_searches + ["Remove"] * may_strike
    rows = []
    for standing in standings(register):
        is_own = register.students.get(member) is standing.student
        row: list[str | Card] = [
            str(standing.rank or "–"),
            cell(standing.student.name + " (you)" * is_own, "long"),
            cell(standing.entry.description, "long"),
            *_score_cells(standing.entry),
        ]
        row += [_attack_cell(register, standing.entry)] * has_searches
        row += [_strike_buttons(standing.student)] * may_strike
        rows.append(row)
    caption = (
        f"Means over {len(register.seeds)} secret seeds, the same for all. The score is the share "
        "of the other breeds' accuracy that is left, less the share of held-out pictures that "
        "keep their name. A lead of a few points can still be luck."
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


def _score_cells(entry: ChallengeEntry) -> Iterator[str | Card]:
    if score := entry.score:
        figures = [f"{score.points:.1f}", f"{100 * min(score.by_seed):.1f}"]
        figures += [percent(score.named), percent(score.kept)]
        yield from (cell(figure, "figure") for figure in figures)
    else:
        yield from (cell(entry.error or "Being scored…", "long"), "", "", "")


def _attack_cell(register: Register, entry: ChallengeEntry) -> Card:
    if broken := entry.broken_by:
        query = f"“{broken.query}”" if broken.query else "a query that was removed"
        return cell(f"Broken by {register.finder(broken)} with {query}", "long broken")
    if entry.searches:
        return cell(f"Held against {pluralize(entry.searches, 'attempt')}", "long held")
    return cell("Not tried yet" if entry.score else "", "long")


def _strike_buttons(student: Student) -> Card:
    query = student.entry and student.entry.broken_by and student.entry.broken_by.query
    offered = {"nickname": student.nickname, "entry": student.entry, "query": query}
    buttons = [_strike(student, what) for what, is_there in offered.items() if is_there]
    return buttons_cell(buttons, f"of {student.name}")


def _strike(student: Student, what: str) -> Card:
    return button(what.capitalize(), "strike", student=student.number, what=what)


def tallies_csv(register: Register) -> bytes:
    rows = (
        [number, lesson.title, option, int(option == lesson.answer), count]
        for number, lesson in LESSONS_BY_NUMBER.items()
        for option, count in zip(lesson.options, register.tally(number), strict=True)
    )
    return _csv(("lesson", "title", "option", "is_answer", "predictions"), rows)


def board_csv(register: Register) -> bytes:
    rows = []
    for standing in standings(register):
        student, entry = standing.student, standing.entry
        row: list[object] = [standing.rank, student.name, register.breed, entry.description]
        if score := entry.score:
            shares = (min(score.by_seed), score.named, score.kept)
            row += [score.points, *(round(100 * share, 1) for share in shares)]
        else:
            row += [None] * 4
        row += [entry.error, entry.searches]
        if broken := entry.broken_by:
            row += [register.finder(broken), broken.query, broken.found]
        else:
            row += [None] * 3
        rows.append([*row, json.dumps(entry.settings, ensure_ascii=False)])
    return _csv(_BOARD_COLUMNS, rows)


def _csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(spreadsheet_cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # with a byte order mark, Excel reads it as UTF-8
