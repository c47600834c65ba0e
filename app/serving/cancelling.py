"""Let a program cancel one of its calls.

Gradio's own /cancel ends all of a client's calls of a function, and tells it of one alone, so the
others hang for ever. Here the server notes the id that each call is given as it joins the queue,
and answers /cancel itself, by raising that call's flag.
"""

import json
from threading import Event
from weakref import WeakValueDictionary

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CANCELLED = "diet_cancelled"  # the flag's key in a request's scope

router = APIRouter()
_flags: WeakValueDictionary[str, Event] = WeakValueDictionary()


class _Cancellation(BaseModel):
    event_id: str


@router.post("/gradio_api/cancel")
async def _cancel(asked: _Cancellation) -> dict[str, bool]:
    _flags.get(asked.event_id, Event()).set()
    return {"success": True}


def flagging_calls(app: ASGIApp) -> ASGIApp:
    """Return the middleware that gives each call its flag."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def note_id(message: Message) -> None:
            if message.get("body", b"").startswith(b'{"event_id"'):
                _flags[json.loads(message["body"])["event_id"]] = scope[CANCELLED]
            await send(message)

        is_call = scope.get("method") == "POST" and "/gradio_api/" in scope["path"]
        if is_call:
            scope[CANCELLED] = Event()
        await app(scope, receive, note_id if is_call else send)

    return serve
