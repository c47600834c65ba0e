"""The three routes that the page's scripts call: poll the state, do an action, upload a file."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from gradio.context import LocalContext
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from diet_core.utils.errors import DietError

from .jobs import error_message
from .lab import Lab, Visitor
from .sessions import WorkDeletedError
from .state import Json, Place, encode_state
from .uploads import UploadSlot, receive_file

_MOST_JSON_BYTES = 5_000_000
_LONG_POLL_SECONDS = 0.5
_RECHECK_SECONDS = 0.015


class _StateRequest(BaseModel):
    place: Place = Place()
    have: set[str] = Field(set(), max_length=200)  # the versions of the parts that the page holds


class _ActionRequest(BaseModel):
    action: str
    arguments: dict[str, Any] = {}


class Download(NamedTuple):
    """A file that an action returns. It is kept in memory, so nobody else can fetch it."""

    name: str
    content: bytes


PageAction = Callable[..., Json | Download | None]


def page_routes(
    lab: Lab, state_at: Callable[[Visitor, Place], Json], actions: Mapping[str, PageAction]
) -> APIRouter:
    """Return the routes that static/api.js calls."""
    router = APIRouter(prefix="/lab")

    def route(path: str, answer: Callable[[Visitor, Request], Awaitable[Response]]) -> None:
        @router.post(path)
        async def guarded(request: Request) -> Response:
            if not await request.app.is_authenticated(request):
                return _json({"refusal": "Log in first."}, 401)
            try:
                visitor = lab.visitor(request.headers.get("x-diet-visitor"), request)
                return await answer(visitor, request)
            except WorkDeletedError as error:
                return _json({"refusal": str(error)}, 410)
            except ClientDisconnect:
                return _json({"refusal": "The connection was lost."}, 400)
            except (DietError, OSError) as error:
                return _json({"refusal": error_message(error)}, 400)
            except ValidationError as error:
                return _json({"refusal": _malformed(error)}, 400)

    async def state(visitor: Visitor, request: Request) -> Response:
        poll = _StateRequest.model_validate_json(await _body(request))
        # Wait for a new run's first epochs, because polling fast for them would slow the run.
        deadline = time.monotonic() + _LONG_POLL_SECONDS
        while visitor.session.awaits_second_epoch and time.monotonic() < deadline:
            await asyncio.sleep(_RECHECK_SECONDS)
        text = await run_in_threadpool(
            lambda: encode_state(state_at(visitor, poll.place), poll.have)
        )
        return Response(text, media_type="application/json")

    async def do(visitor: Visitor, request: Request) -> Response:
        call = _ActionRequest.model_validate_json(await _body(request))
        if call.action not in actions:
            raise DietError(f"There is no action called {call.action[:40]!r}.")
        visitor.session.keep_alive()
        LocalContext.request.set(visitor.session.event_request)  # where a job finds their token
        answer = await run_in_threadpool(lambda: actions[call.action](visitor, **call.arguments))
        if isinstance(answer, Download):
            return Response(answer.content, headers={"X-File-Name": quote(answer.name)})
        return _json(answer or {})

    async def upload(visitor: Visitor, request: Request) -> Response:
        visitor.session.keep_alive()
        slot = UploadSlot(**request.path_params)
        await receive_file(visitor.session, slot, request.stream(), visitor.hosting.upload_bytes)
        return _json({})

    route("/state", state)
    route("/do", do)
    route("/upload/{purpose}/{batch}/{place}", upload)
    return router


def _malformed(error: ValidationError) -> str:
    """Return the first thing that is wrong with a call."""
    problem = error.errors()[0]
    where = ascii(".".join(map(str, problem["loc"]))[:60] or "its content")
    return f"The request is malformed at {where}: {problem['msg']}."


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_JSON_BYTES:
            raise DietError("The request is too large.")
    return body


def _json(content: Json, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
