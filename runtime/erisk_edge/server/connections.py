"""Connection timeouts and limits. uvicorn has none before a request's headers are complete, or while it writes."""

import asyncio
import sys
import time
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from . import limits

_RESERVED_DESCRIPTORS = 192  # for the store, deliveries, and sockets accepted before an eviction completes


def _raise_descriptor_limit() -> int:
    """Raise the soft limit on open files as far as needed and allowed. Return how many connections it fits."""
    if sys.platform == "win32":
        return 500  # select() takes at most 512 sockets
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    required = limits.MAX_CONNECTIONS + _RESERVED_DESCRIPTORS
    available = required if hard == resource.RLIM_INFINITY else min(required, hard)
    if soft != resource.RLIM_INFINITY and soft < available:
        resource.setrlimit(resource.RLIMIT_NOFILE, (available, hard))
    return max(available - _RESERVED_DESCRIPTORS, available // 2)


class _State(ServerState):
    def __init__(self) -> None:
        super().__init__()
        self.max_connections = _raise_descriptor_limit()
        # Connections on which the server waits for the client, oldest first, with the monotonic start time.
        self.idle: dict[_Protocol, float] = {}


class _Protocol(HttpToolsProtocol):
    server_state: _State
    _header_bytes: int | None = None  # None outside a request's headers

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._mark_idle()
        if len(self.connections) > self.server_state.max_connections:
            next(iter(self.server_state.idle)).abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.server_state.idle.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > limits.MAX_HEADER_BYTES:
            self.abort()

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def _start_asgi_task(self, *arguments: Any) -> None:
        if not self.flow.write_paused:
            self.server_state.idle.pop(self, None)
        super()._start_asgi_task(*arguments)

    def on_response_complete(self) -> None:
        self._mark_idle()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._mark_idle()
        super().pause_writing()

    def resume_writing(self) -> None:
        self.server_state.idle.pop(self, None)
        if self.cycle.response_complete:
            self._mark_idle()
        super().resume_writing()

    def _mark_idle(self) -> None:
        if self in self.connections:
            self.server_state.idle.setdefault(self, time.monotonic())

    def abort(self) -> None:
        self.server_state.idle.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()


class HttpServer(uvicorn.Server):
    server_state: _State

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            http=_Protocol,
            access_log=False,  # paths contain subject IDs
            log_level="warning",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=limits.SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self.server_state = _State()

    async def on_tick(self, counter: int) -> bool:
        now, expired = time.monotonic(), []
        for connection, start_time in self.server_state.idle.items():
            if now - start_time < limits.IDLE_TIMEOUT_SECONDS:
                break
            if not connection.transport.get_write_buffer_size() or now - start_time > limits.WRITE_TIMEOUT_SECONDS:
                expired.append(connection)
        for connection in expired:
            connection.abort()
        return await super().on_tick(counter)
