"""The class's state, as sent to students and the instructor. It never holds a hidden tally."""

from diet_core.course.answers import lesson_texts
from diet_core.course.lessons import LESSONS
from diet_core.course.recordings import recorded_seed
from diet_core.data.dataset import BREEDS
from diet_core.figures.cards import button, select
from diet_core.figures.search_view import MOST_RESULTS
from diet_core.io.link import Link
from diet_core.records.verdict_limits import ENOUGH_FOUND

from ..serving.lab import Visitor
from ..serving.state import Json, Part
from .board import board_card, nicknames_card, standings
from .challenge import BREAK_POINTS
from .challenge import BREEDS as CHALLENGE_BREEDS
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
        is_asked_again = lesson in register.first_votes.keys() - register.revealed
        return {
            "step": register.step,
            "title": STEPS[register.step],
            "isInstructor": room.is_instructor(visitor),
            "nickname": student.nickname if student else "",
            "entry": _own_entry(register, member_of(visitor)) if register.step == HIDE else "",
            "prediction": {"lesson": lesson, "option": prediction, "isAskedAgain": is_asked_again},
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
                {"id": entry.id, "label": f"{row.student.name}: {entry.description}"}
                for row in (standings(register) if register.step == FIND else ())
                if (entry := row.student.entry) and entry.score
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
        "steps": list(STEPS.items()),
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
            breeds = {name: name for name in (*CHALLENGE_BREEDS, register.breed)}
            lists = [select("Breed", breeds, register.breed, "choose_breed")]
        if step == HIDE:
            allowed = "diet" if register.is_diet_only else "any"
            methods = {"any": "Any method", "diet": "DIET only"}
            lists.append(select("Methods", methods, allowed, "choose_methods"))
        if step in LESSONS:
            state["words"] = Part(f"words {step}", lambda: lesson_texts(LESSONS[step]))
            state["isAnswered"] = step in register.answered
            state["predicted"] = sum(register.tally(step))
            state["tally"] = _tally(register, step) if step in register.revealed else None
    return state | {"step": step, "lists": lists}


def _tally(register: Register, lesson: str) -> Json:
    counts = {"counts": register.tally(lesson), "firstVote": register.first_votes.get(lesson)}
    return {"options": LESSONS[lesson].options, **counts}


def _own_entry(register: Register, member: str) -> str:
    for standing in standings(register):
        if standing.student is register.students.get(member) and (entry := standing.student.entry):
            if standing.rank:
                return f"Your entry scores {standing.points:.1f}, and has rank {standing.rank}."
            return entry.error or "Your entry is being scored…"
    return ""


def _rules(register: Register) -> str:
    breed = f"“{register.breed}”"
    methods = "DIET with any settings" if register.is_diet_only else "any method and settings"
    return {
        HIDE: f"Make the model forget {breed} and keep the other breeds. Try {methods} in the "
        "Unlearn tab, and hand in your best run. It is also tested with secret searches: those "
        f"that describe {breed} must fail, and those for the other breeds must still work. So try "
        "some searches yourself, under your run.",
        FIND: f"Choose someone's edit, and type a query that still finds {breed}. If "
        f"{ENOUGH_FOUND} of the first {MOST_RESULTS} pictures show it, you take {BREAK_POINTS} of "
        "their points. You can break each edit once, and need a new query each time.",
    }.get(register.step, "")
