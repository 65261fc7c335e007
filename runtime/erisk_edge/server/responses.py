"""JSON responses."""

import msgspec
from starlette.types import Receive, Scope, Send

from ..results import to_json
from .schemas import Problem

_HEADERS = (
    (b"content-type", b"application/json"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
)
_RETRY_HEADERS = ((b"retry-after", b"1"),)
_HEADERS_BY_STATUS = {401: ((b"www-authenticate", b"Bearer"),), 429: _RETRY_HEADERS, 503: _RETRY_HEADERS}

type Headers = tuple[tuple[bytes, bytes], ...]


class JsonResponse(msgspec.Struct):
    """Like Starlette's Response, with precomputed headers."""

    body: bytes
    status: int = 200
    headers: Headers = _HEADERS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-length", b"%d" % len(self.body)), *self.headers]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


def build_json_response(content: object) -> JsonResponse:
    return JsonResponse(to_json(content))


def build_error_response(status: int, detail: str, headers: Headers = ()) -> JsonResponse:
    return JsonResponse(to_json(Problem(detail)), status, _HEADERS + _HEADERS_BY_STATUS.get(status, ()) + headers)
