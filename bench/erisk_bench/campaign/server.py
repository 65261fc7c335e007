"""A practice campaign over HTTP."""

import json
import secrets
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from erisk_edge.errors import InputError

from .editions import Subtask
from .practice import PracticeCampaign

MAX_BODY_BYTES = 32 * 2**20


def _build_json_response(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _build_json_response({"detail": error.detail}, error.status_code)
    return _build_json_response({"detail": str(error)}, 400)


def create_app(practice: PracticeCampaign, token: str, on_finish: Callable[[], None]) -> Starlette:
    """The handlers share one thread and never await while they mutate `practice`, so it needs no lock."""

    def check_token(request: Request) -> None:
        if not secrets.compare_digest(request.path_params["token"].encode(), token.encode()):
            raise HTTPException(404, "no such token")

    async def handle_fetch(request: Request) -> Response:
        check_token(request)
        return _build_json_response(practice.fetch_round())

    async def handle_submit(subtask: Subtask, run: int, request: Request) -> Response:
        check_token(request)
        if int(request.headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body needs a Content-Length of at most {MAX_BODY_BYTES:,} bytes")
        body = await request.body()
        practice.submit_run(subtask, run, body)
        if practice.finished:
            on_finish()
        return Response(body, media_type="application/json")

    entry, token_pattern = practice.entry, "{token:path}"
    routes = [Route(entry.fetch_path.format(token=token_pattern), handle_fetch)]
    for submission in entry.submissions:
        path = entry.get_submit_path(*submission).format(token=token_pattern)
        routes.append(Route(path, partial(handle_submit, *submission), methods=["POST"]))
    handlers = dict.fromkeys((HTTPException, InputError, ClientDisconnect), _handle_error)
    return Starlette(routes=routes, exception_handlers=handlers)
