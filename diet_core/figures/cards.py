"""Cards, as the JSON that static/cards.js shows. A card is a titled figure, table or gallery."""

from collections.abc import Mapping, Sequence
from typing import Any

from diet_core.figures.style import Figure

Card = dict[str, Any]


def plot_card(key: str, title: str, caption: str, figure: Figure) -> Card:
    return switching_card(key, title, {"": (caption, figure)})


def switching_card(key: str, title: str, choices: Mapping[str, tuple[str, Figure]]) -> Card:
    """Return a card of figures, each with its caption, of which the reader sees one at a time."""
    listed = [
        {"name": name, "caption": caption, "figure": figure}
        for name, (caption, figure) in choices.items()
    ]
    return {"key": key, "title": title, "choices": listed}


def image_card(key: str, title: str, caption: str, strips: Mapping[str, Sequence[Card]]) -> Card:
    """Return a card with rows of images, each under a heading. Empty rows are left out."""
    listed = [{"heading": heading, "tiles": tiles} for heading, tiles in strips.items() if tiles]
    return {"key": key, "title": title, "caption": caption, "strips": listed}


def tile(image: int, *lines: str, tone: str = "", bold: int = 0) -> Card:
    """Return an image, by its index, over lines of text, of which one is bold.

    `tone` is "concept", "kept" or "harm".
    """
    return {"image": image, "lines": lines, "tone": tone, "bold": bold}


def table_card(
    key: str, title: str, caption: str, columns: Sequence[str], rows: Sequence[Sequence[str | Card]]
) -> Card:
    return {"key": key, "title": title, "caption": caption, "columns": columns, "rows": rows}


def cell(text: str, tone: str) -> Card:
    """Return a table's cell. `tone` is "figure", "long", or the status of a check."""
    return {"text": text, "tone": tone}


def button(label: str, action: str, /, **arguments: Any) -> Card:
    """Return a button. Pressing it sends a `diet-action` event, which the page handles."""
    return {"label": label, "action": action, "arguments": arguments}


def select(label: str, options: dict[str, str], value: str, action: str, **bound: str) -> Card:
    """Return a drop-down list. A choice calls the action with `bound` and the chosen `value`."""
    listed = [{"id": key, "label": text} for key, text in options.items()]
    return button(label, action, **bound) | {"options": listed, "value": value}


def buttons_cell(buttons: Sequence[Card], subject: str) -> Card:
    """Return a cell of buttons. `subject` tells screen readers what they act on."""
    return {"buttons": buttons, "subject": subject}


def sized(card: Card, twelfths: int) -> Card:
    """Return the card, narrowed to so many twelfths of the width."""
    return card | {"span": twelfths}


def answering(card: Card, answer: str) -> Card:
    """Return the card, opening with this answer in large type."""
    return card | {"answer": answer}
