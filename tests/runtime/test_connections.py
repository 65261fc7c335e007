"""Idle, slow and oversized connections, on a real socket."""

import asyncio
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from starlette.responses import Response

from erisk_edge.server import limits
from erisk_edge.server.connections import HttpServer
from harness import Server, create_client, wait_until

REQUEST = b"GET /small HTTP/1.1\r\nHost: test\r\n\r\n"


async def serve_test_paths(scope, receive, send):
    if scope["type"] == "http":
        await asyncio.sleep(0.7 if scope["path"] == "/slow" else 0)
        await Response(bytes(2**24 if scope["path"] == "/large" else 1))(scope, receive, send)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = HttpServer(serve_test_paths)
        running.address = listener.getsockname()
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        wait_until(lambda: running.started)
        yield running
        running.should_exit = True
        thread.join()


def read_until_closed(connection):
    received = bytearray()
    with suppress(ConnectionError):
        while chunk := connection.recv(2**20):
            received += chunk
    return received


@pytest.mark.parametrize("prefix", [b"", REQUEST], ids=["first request", "second request"])
def test_headers_that_arrive_slowly_time_out(server, prefix):
    with socket.create_connection(server.address, 3) as connection, pytest.raises(ConnectionError):
        connection.sendall(prefix + b"GET / HTTP/1.1\r\nX: ")
        for _ in range(100):
            connection.sendall(b"x")
            time.sleep(0.05)


def test_a_silent_connection_times_out_and_a_slow_handler_does_not(server):
    with socket.create_connection(server.address, 3) as silent, socket.create_connection(server.address, 3) as active:
        active.sendall(REQUEST.replace(b"small", b"slow"))
        assert (read_until_closed(silent), read_until_closed(active)[:12]) == (b"", b"HTTP/1.1 200")


def test_oversized_headers_close_the_connection(server, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_TIMEOUT_SECONDS", 60)
    with socket.create_connection(server.address, 3) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 2**24)


@pytest.mark.parametrize(("write_timeout", "is_complete"), [(60, True), (0.3, False)])
def test_a_response_must_be_read_within_the_write_timeout(server, monkeypatch, write_timeout, is_complete):
    monkeypatch.setattr(limits, "WRITE_TIMEOUT_SECONDS", write_timeout)
    with socket.create_connection(server.address, 3) as connection:
        connection.sendall(REQUEST.replace(b"small", b"large"))
        time.sleep(0.8)
        assert (len(read_until_closed(connection)) > 2**24) == is_complete


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_more_idle_connections_than_file_descriptors_do_not_exhaust_the_server(model, tmp_path):
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    server = Server(tmp_path, "--model", model, command_prefix=["prlimit", "--nofile=1024:1024"])
    with server, create_client(server.url) as http, ExitStack() as connections:
        for _ in range(1100):
            connections.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
        assert http.post("/v1/messages", json={"subject": "ana", "text": "hola"}, timeout=5).status_code == 200
        assert http.get("/console/").status_code == 200
    assert server.log.read_text() == ""
