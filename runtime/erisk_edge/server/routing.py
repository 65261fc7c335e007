"""The route table. A handler's annotations define both its validation and its OpenAPI operation."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..decoding import parse_json
from ..monitor import Monitor
from .auth import CredentialKind, CredentialSigner
from .console.resources import Resource
from .executor import StoreExecutor
from .health import StoreHealth
from .intake import MessageIntake
from .metrics import Metrics
from .responses import build_json_response
from .sessions import SessionRegistry
from .validation import convert_record

UNAUTHORIZED = "send the token as Authorization: Bearer <token>"
MODERATORS: tuple[CredentialKind, ...] = ("token", "key")


class _AnyTextConvertor(PathConvertor):
    regex = "(?s:.*)"  # Starlette's `path` stops at a line break, so "ana\n" would match as "ana"


register_url_convertor("any_text", _AnyTextConvertor())


class ConsoleConfig(NamedTuple):
    signer: CredentialSigner
    resources: Sequence[Resource] = ()
    demo: bool = False
    on_session_change: Callable[[], None] = lambda: None  # called after each sign-in and sign-out


class AppContext(NamedTuple):
    monitor: Monitor
    intake: MessageIntake
    executor: StoreExecutor
    health: StoreHealth
    sessions: SessionRegistry
    metrics: Metrics
    console: ConsoleConfig


class Operation(NamedTuple):
    """`handler` takes the AppContext, then path parameters and any of `body`, `query` and `credential` by name."""

    method: str
    path: str
    name: str  # the operation ID, and the `route` label in the metrics
    handler: Callable[..., Any]
    credentials: tuple[CredentialKind, ...]  # empty for a public route
    errors: Collection[int]  # statuses beyond those that its input and credentials imply
    body_schema: object  # if set, the handler validates the decoded `body` itself


class RouteTable(list[Operation]):
    def add_route[F: Callable[..., Any]](
        self,
        method: str,
        path: str,
        name: str = "",
        *,
        credentials: tuple[CredentialKind, ...] = ("token",),
        errors: Collection[int] = (503,),
        body_schema: object = None,
    ) -> Callable[[F], F]:
        def register_handler(handler: F) -> F:
            self.append(Operation(method, path, name or handler.__name__, handler, credentials, errors, body_schema))
            return handler

        return register_handler


def require_found[T](value: T | None, resource_name: str) -> T:
    if value is None:
        raise HTTPException(404, f"no such {resource_name}")
    return value


class Endpoint:
    """An operation as a plain ASGI application, which costs less per request than Starlette's Request and Response."""

    def __init__(self, operation: Operation, context: AppContext) -> None:
        self.__name__, self._operation, self._context = operation.name, operation, context
        self._types = inspect.get_annotations(operation.handler)
        self._is_async = inspect.iscoroutinefunction(operation.handler)

    def _parse_arguments(self, scope: Scope) -> dict[str, Any]:
        arguments, types = dict(scope.get("path_params", ())), self._types
        if "body" in types:
            body = parse_json(scope["body"] or b"{}")
            arguments["body"] = body if self._operation.body_schema else convert_record(body, types["body"])
        if "query" in types:
            parameters = dict(QueryParams(scope["query_string"])) if scope["query_string"] else {}
            arguments["query"] = convert_record(parameters, types["query"], strict=False)
        if "credential" in types:
            arguments["credential"] = scope["credential"]
        return arguments

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler, context = self._operation.handler, self._context
        if self._operation.credentials:
            kind, session_id, *_ = scope["credential"]
            if kind not in self._operation.credentials:
                raise HTTPException(401, UNAUTHORIZED)
            if kind == "key" and not await context.executor.run_blocking(
                partial(context.sessions.is_active, session_id)
            ):
                raise HTTPException(401, "the session has ended: sign in again")
        if self._is_async:
            result = await handler(context, **self._parse_arguments(scope))
        else:
            result = await context.executor.run_blocking(partial(handler, context, **self._parse_arguments(scope)))
        if result is None:
            result = Response(status_code=204)
        await (result if isinstance(result, Response) else build_json_response(result))(scope, receive, send)
