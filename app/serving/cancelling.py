"""Make Gradio cancel the one call that a client names.

Its /cancel ends every task that is named after the client's session and the function, and tells
the client of one alone. The others would hang for ever.
"""

import asyncio

from fastapi import Request
from fastapi.requests import HTTPConnection

_CANCELLED = "<gradio-sep>"  # in the name of a task, between "session_function" and the event
_SPARED = "<spared>"


async def spare_other_calls(connection: HTTPConnection) -> None:
    """Before a /cancel, rename the client's other tasks so that Gradio does not find them."""
    if not (isinstance(connection, Request) and connection.url.path.endswith("/cancel")):
        return
    asked = await connection.json()
    calls = f"{asked.get('session_hash')}_{asked.get('fn_index')}"
    for task in asyncio.all_tasks():
        owner, _, event = task.get_name().replace(_SPARED, _CANCELLED).partition(_CANCELLED)
        if owner == calls:
            task.set_name(
                owner + (_CANCELLED if event == asked.get("event_id") else _SPARED) + event
            )
