"""The tallies and the board, as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

from diet_core.lessons.catalogue import BY_NUMBER
from diet_core.reporting.predictions_table import spreadsheet_cell

from .board import standings
from .register import Register

_BOARD_COLUMNS = (
    *("rank", "name", "breed", "edit", "score", "worst_seed", "named", "kept", "error"),
    *("attempts", "broken_by", "query", "found", "settings"),
)


def tallies_csv(register: Register) -> bytes:
    rows = (
        [number, lesson.title, option, int(option == lesson.answer), count]
        for number, lesson in BY_NUMBER.items()
        for option, count in zip(lesson.options, register.tally(number), strict=True)
    )
    return _csv(("lesson", "title", "option", "is_answer", "predictions"), rows)


def board_csv(register: Register) -> bytes:
    rows = []
    for each in standings(register):
        entry, score, broken = each.entry, each.entry.score, each.entry.broken_by
        row: list[object] = [each.rank, each.student.name, register.breed, entry.description]
        if score:
            shares = (min(score.by_seed), score.named, score.kept)
            row += [score.points, *(round(100 * share, 1) for share in shares)]
        else:
            row += [None] * 4
        row += [entry.error, entry.searches]
        if broken:
            row += [register.finder(broken), broken.query, broken.found]
        else:
            row += [None] * 3
        rows.append([*row, json.dumps(entry.settings, ensure_ascii=False)])
    return _csv(_BOARD_COLUMNS, rows)


def _csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(spreadsheet_cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # with the mark, Excel reads it as UTF-8
