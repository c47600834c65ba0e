"""What the server tells a page. It is the whole truth each time, so nothing can be missed."""

import json
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """Something heavy in the state, such as figures. It is built only for a page that lacks it."""

    version: str
    build: Callable[[], Any]


def encode_state(state: Json, have: Set[str]) -> str:
    """Return the state as JSON. static/parts.js puts the parts that were left out back in."""

    def encode(part: Part) -> Json:
        return {"part": part.version} | ({} if part.version in have else {"value": part.build()})

    return json.dumps(state, default=encode, allow_nan=False, separators=(",", ":"))
