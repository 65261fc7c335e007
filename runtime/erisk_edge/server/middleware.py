"""ASGI middleware: authentication, limits, error mapping and timing."""

import asyncio
import re
import time
from collections.abc import Awaitable

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from ..errors import AlertChangedError, InputError, OverloadError, StoreError
from ..logs import log_failure
from . import limits
from .auth import Authenticator
from .metrics import Metrics
from .responses import JsonResponse, build_error_response
from .routing import UNAUTHORIZED, Endpoint

_LOG_INTERVAL_SECONDS = 10
_is_public = re.compile(r"/(healthz|readyz|console(/[^/]*)?)?").fullmatch


def _check_body_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over the limit of {limits.MAX_BODY_BYTES:,} bytes")


class RequestMiddleware:
    """Sets `scope["credential"]` and `scope["body"]` for every path that is not public."""

    def __init__(self, router: Router, authenticator: Authenticator, metrics: Metrics) -> None:
        self.router = router
        # Nearly every request is for a fixed path. A lookup costs less than the router's three nested coroutines.
        self._fixed_endpoints = {
            (method, route.path): route.app
            for route in router.routes
            if isinstance(route, Route) and isinstance(route.app, Endpoint) and not route.param_convertors
            for method in route.methods or ()
        }
        self._authenticator = authenticator
        self._metrics = metrics
        self._request_count = self._byte_count = 0
        self._next_log_time = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.router(scope, receive, send)
        start, status = time.perf_counter(), 0

        def send_and_record_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        scope["app"] = self  # makes the router raise 404 and 405 as HTTPException
        scope["body"] = body = bytearray()
        is_protected = not _is_public(scope["path"])
        self._request_count += is_protected  # public requests must not use up the limit
        try:
            if is_protected:
                self._admit_request(scope)
                await self._read_body(receive, body)
            scope["endpoint"] = endpoint = self._fixed_endpoints.get((scope["method"], scope["path"]))
            await (endpoint or self.router)(scope, receive, send_and_record_status)
        except ClientDisconnect:
            return None
        except Exception as error:
            response = self._map_error(error)
            if not status:
                await response(scope, receive, send_and_record_status)
        finally:
            self._request_count -= is_protected
            self._byte_count -= len(body)
            body.clear()  # an idle connection keeps its last scope
        if is_protected:
            route = getattr(scope.get("endpoint"), "__name__", "none")
            self._metrics.get_latency_observer(route, status)(time.perf_counter() - start)
        return None

    def _admit_request(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        scope["credential"] = self._authenticator.parse_authorization(headers.get(b"authorization", b""))
        if scope["credential"] is None:
            raise HTTPException(401, UNAUTHORIZED)
        if self._request_count > limits.MAX_REQUESTS_IN_FLIGHT:
            raise OverloadError("too many requests are in flight: try again shortly")
        _check_body_size(int(headers.get(b"content-length", 0)))

    async def _read_body(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(limits.BODY_TIMEOUT_SECONDS):
                has_more_body = True
                while has_more_body:
                    if (event := await receive())["type"] == "http.disconnect":
                        raise ClientDisconnect
                    chunk, has_more_body = event.get("body", b""), event.get("more_body", False)
                    body += chunk
                    self._byte_count += len(chunk)
                    _check_body_size(len(body))
                    if chunk and self._byte_count > limits.MAX_BYTES_IN_FLIGHT:
                        raise OverloadError("too much data is in flight: try again shortly")
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {limits.BODY_TIMEOUT_SECONDS} seconds") from None

    def _map_error(self, error: Exception) -> JsonResponse:
        match error:
            case HTTPException():
                headers = tuple((name.encode(), value.encode()) for name, value in (error.headers or {}).items())
                return build_error_response(error.status_code, error.detail, headers)
            case AlertChangedError():
                return build_error_response(409, str(error))
            case InputError():
                return build_error_response(422, str(error))
            case OverloadError():
                return build_error_response(429, str(error))
            case StoreError():
                if time.monotonic() >= self._next_log_time:  # rate-limited: the disk may be full
                    self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
                    log_failure("answering 503", error)
                return build_error_response(503, str(error))
        log_failure("answering 500", error)
        return build_error_response(500, "an unexpected error: see the server's log")
