"""The state that a page polls for. Every answer is complete, so a page cannot miss an update."""

import json
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """A large value in the state, such as figures. It is sent only to a page that lacks it."""

    version: str  # changes whenever the value does
    build: Callable[[], Any]


def encode_state(state: Json, held_versions: Set[str]) -> str:
    """Return the state as JSON, leaving out the values of the parts that the page already has."""

    def encode(part: Part) -> Json:
        return {"part": part.version} | (
            {} if part.version in held_versions else {"value": part.build()}
        )

    return json.dumps(state, default=encode, allow_nan=False, separators=(",", ":"))
