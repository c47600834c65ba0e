"""The class's state, as sent to students and the instructor. It never holds a hidden tally."""

from diet_core.course.answers import lesson_texts
from diet_core.course.lessons import LESSONS_BY_NUMBER
from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import BREEDS, breeds_dataset
from diet_core.figures.cards import button, select
from diet_core.figures.search_view import MOST_RESULTS
from diet_core.io.link import Link
from diet_core.records.verdict_limits import ENOUGH_FOUND

from ..serving.lab import Visitor
from ..serving.state import Json, Part
from .board import board_card, nicknames_card, standings
from .register import FIND, HIDE, JOIN, STEPS, Register
from .room import Room, is_local, join_addresses, member_of, qr_code

_ONLY_HERE = (
    "Only this computer can open that address. Connect it to the room's network, and start the "
    "server without GRADIO_SERVER_NAME."
)


def membership(room: Room, visitor: Visitor, lesson: str) -> Json:
    """Return what every tab shows: where the class is, and the visitor's part in it."""
    with room.reading() as register:
        student = register.students.get(member_of(visitor))
        prediction = student.predictions.get(lesson, "") if student else ""
        return {
            "step": register.step,
            "title": STEPS[register.step],
            "isInstructor": room.is_instructor(visitor),
            "nickname": student.nickname if student else "",
            "entry": _own_entry(register, member_of(visitor)) if register.step == HIDE else "",
            "prediction": {"lesson": lesson, "option": prediction},
            "tally": _tally(register, lesson) if lesson in register.revealed else None,
        }


def challenge(room: Room, visitor: Visitor) -> Json:
    """Return the rules of the present round, and the board."""
    is_instructor, member = room.is_instructor(visitor), member_of(visitor)

    def board() -> Json:
        with room.reading() as register:
            if is_instructor and register.step == JOIN:
                return {"cards": [nicknames_card(register)]}
            is_shown = register.step in (HIDE, FIND) or (register.entries and not is_instructor)
            marked_member = "" if is_instructor else member
            return {
                "cards": [board_card(register, marked_member, is_instructor)] if is_shown else []
            }

    with room.reading() as register:
        opening = {"depth": "readout", "seed": recorded_seed()}
        return {
            "rules": _rules(register),
            "link": str(Link(opening, BREEDS, (register.breed,))),
            "targets": [
                {"id": row.entry.id, "label": f"{row.student.name}: {row.entry.description}"}
                for row in (standings(register) if register.step == FIND else ())
                if row.rank
            ],
            "board": Part(f"room {room.edition} {is_instructor}", board),
        }


def projector(room: Room, visitor: Visitor) -> Json:
    """Return the instructor's view. tabs/room.py adds the lesson's result to it."""
    addresses = join_addresses(visitor)
    chosen = visitor.session.choices.get("address")
    address = chosen if chosen and chosen in addresses else addresses[0]
    networks = select("Address", {url: url for url in addresses}, address, "choose", key="address")
    state: Json = {
        "steps": list(STEPS.items()),  # in an object, a browser would put the numbers first
        "present": room.present,
        "address": address,
        "warning": _ONLY_HERE if is_local(address) else "",
        "code": Part(f"code {address}", lambda: qr_code(address)),
        "files": [
            button(f"{table.capitalize()} (.csv)", "download_class", table=table)
            for table in ("tallies", "board")
        ],
    }
    with room.reading() as register:
        step = register.step
        lists = [networks] if step == JOIN and len(addresses) > 1 else []
        if step == HIDE and not register.entries:
            breeds = {name: name for name in breeds_dataset().classes}
            lists = [select("Breed", breeds, register.breed, "choose_breed")]
        if step in LESSONS_BY_NUMBER:
            state["words"] = Part(f"words {step}", lambda: lesson_texts(step))
            state["predicted"] = sum(register.tally(step))
            state["tally"] = _tally(register, step) if step in register.revealed else None
    return state | {"step": step, "lists": lists}


def _tally(register: Register, lesson: str) -> Json:
    return {"options": LESSONS_BY_NUMBER[lesson].options, "counts": register.tally(lesson)}


def _own_entry(register: Register, member: str) -> str:
    for standing in standings(register):
        if standing.student is register.students.get(member):
            if score := standing.entry.score:
                return f"Your entry scores {score.points:.1f}, and has rank {standing.rank}."
            return standing.entry.error or "Your entry is being scored…"
    return ""


def _rules(register: Register) -> str:
    breed = f"“{register.breed}”"
    return {
        HIDE: f"Make the model forget {breed} and keep the other breeds. Try any method and "
        "settings in the Unlearn tab, and hand in your best run. The server makes it again with "
        "seeds that nobody knows, so a lucky seed does not help.",
        FIND: f"Choose an edit, and type a query that still finds the pictures of {breed}. The "
        f"edited model ranks pictures of all the breeds. If {ENOUGH_FOUND} of its first "
        f"{MOST_RESULTS} show {breed}, you have broken the edit.",
    }.get(register.step, "")
