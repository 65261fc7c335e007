"""A loopback load generator. Requests are prebuilt bytes, so it is far lighter than an HTTP client."""

import re
import selectors
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from time import perf_counter, process_time
from typing import NamedTuple

from erisk_edge import EriskError

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+).*?\r\n\r\n", re.IGNORECASE | re.DOTALL)
RESPONSE_TIMEOUT_SECONDS = 120


class LoadTestResult(NamedTuple):
    response_count: int
    seconds: float
    cpu: float  # used by the generator, in cores


def build_request(path: str, token: str, body: bytes = b"") -> bytes:
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def _is_complete(response: bytearray) -> bool:
    head = _LENGTH.search(response)
    return head is not None and len(response) >= head.end() + int(head[1])


def run_load_test(ports: Sequence[int], requests: Iterator[bytes], seconds: float) -> LoadTestResult:
    """Open a connection per item of `ports`, each with one request in flight, until `requests` or `seconds` end."""
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for port in ports:
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
        response_count, start, cpu = 0, perf_counter(), process_time()

        def send_next_request(connection: socket.socket, before_deadline: bool) -> None:
            if before_deadline and (next_request := next(requests, None)):
                connection.sendall(next_request)
            else:
                selector.unregister(connection)

        for key in list(selector.get_map().values()):
            send_next_request(key.data[0], True)
        while selector.get_map():
            if not (ready := selector.select(RESPONSE_TIMEOUT_SECONDS)):
                raise EriskError(f"the server sent no response for {RESPONSE_TIMEOUT_SECONDS} seconds")
            before_deadline = perf_counter() - start < seconds
            for key, _ in ready:
                connection, response = key.data
                if not (received := connection.recv(65536)):
                    raise EriskError("the server closed a connection under load")
                response += received
                if _is_complete(response):
                    if not response.startswith(b"HTTP/1.1 200"):
                        raise EriskError(f"the server responded with status {response[9:12].decode()} under load")
                    response_count += 1
                    response.clear()
                    send_next_request(connection, before_deadline)
        elapsed = perf_counter() - start
        return LoadTestResult(response_count, elapsed, (process_time() - cpu) / elapsed)
