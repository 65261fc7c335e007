"""Starts `erisk-edge serve` on loopback, and sends it requests."""

import re
import secrets
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from time import perf_counter, sleep
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec
import psutil

from erisk_edge import EriskError, InputError

from .load import RESPONSE_TIMEOUT_SECONDS, build_request, run_load_test
from .processes import ERISK_EDGE, build_environment, read_total_peak_mb
from .results import Throughput
from .systems import Record

ARRAY_SIZE, CONNECTION_COUNT = 256, 32
_REQUEST_TIMEOUT_SECONDS = 3600  # an erasure rebuilds the store's tables
_TOKEN = secrets.token_urlsafe()  # shared, so that a prebuilt request is valid on every server


def build_payloads(records: Iterable[Record]) -> list[dict[str, str]]:
    return [{"subject": f"s{subject}", "text": text} for subject, text in records]


class Server(NamedTuple):
    pid: int
    port: int
    token: str

    def build_post(self, content: object, query: str = "") -> bytes:
        return build_request(f"/v1/messages{query}", self.token, msgspec.json.encode(content))

    def time_request(self, method: str, path: str, content: object = None, *, retry: bool = False) -> float:
        """Return the milliseconds until a successful response. With `retry`, repeat the request after a 503."""
        start, body = perf_counter(), None if content is None else msgspec.json.encode(content)
        while True:
            with closing(HTTPConnection("127.0.0.1", self.port, _REQUEST_TIMEOUT_SECONDS)) as connection:
                connection.request(method, path, body, {"Authorization": f"Bearer {self.token}"})
                (response := connection.getresponse()).read()
            if response.status < 300:
                return 1000 * (perf_counter() - start)
            if not retry or response.status != 503 or perf_counter() - start > RESPONSE_TIMEOUT_SECONDS:
                raise EriskError(f"the server responded to {method} {path} with status {response.status}")

    def measure_idle_cpu(self, seconds: float) -> float:
        process = psutil.Process(self.pid)
        before = sum(process.cpu_times()[:2])
        sleep(seconds)
        return (sum(process.cpu_times()[:2]) - before) / seconds


def measure_load(
    servers: Sequence[Server], requests: Sequence[bytes], connection_count: int, seconds: float, array_size: int = 1
) -> Throughput:
    """Distribute `connection_count` connections over `servers`."""
    ports = [servers[index % len(servers)].port for index in range(connection_count)]
    result = run_load_test(ports, cycle(requests), seconds)
    peak_mb = sum(read_total_peak_mb(server.pid) for server in servers)
    return Throughput(result.response_count * array_size / result.seconds, peak_mb, result.cpu)


@contextmanager
def run_server(model: Path, store: Path | str, **settings: str) -> Iterator[Server]:
    """`settings` are ERISK_EDGE_* variables without the prefix. Unlike flags, they hide a password from other users."""
    settings |= {"model": str(model), "store": str(store), "host": "127.0.0.1", "port": "0", "token": _TOKEN}
    environment = build_environment() | {f"ERISK_EDGE_{name.upper()}": value for name, value in settings.items()}
    with subprocess.Popen([*ERISK_EDGE, "serve"], stdout=subprocess.PIPE, env=environment) as process:
        try:
            assert process.stdout
            if not (match := re.search(rb"http://127\.0\.0\.1:(\d+)", process.stdout.readline())):
                raise EriskError("the server did not start: the cause is above")
            server = Server(process.pid, int(match[1]), _TOKEN)
            server.time_request("GET", "/healthz")  # it listens before it responds
            yield server
        finally:
            process.kill()


@contextmanager
def create_temporary_schema(url: str) -> Iterator[str]:
    """Yield the URL of a new schema in the PostgreSQL database at `url`, so that no existing store is touched."""
    if (parts := urlsplit(url)).scheme not in ("postgres", "postgresql"):
        raise InputError("--postgres must be a postgresql:// URL")
    import psycopg

    def execute_statement(statement: str) -> None:
        try:
            with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
                connection.execute(statement.encode())
        except psycopg.Error as error:  # its message can quote the password of a malformed URL
            raise EriskError(f"--postgres: {statement} failed with {type(error).__name__}") from None

    schema = f"erisk_bench_{secrets.token_hex(6)}"
    query = dict(parse_qsl(parts.query)) | {"options": f"-csearch_path={schema}"}
    execute_statement(f"CREATE SCHEMA {schema}")
    try:
        yield f"{url.partition('?')[0]}?{urlencode(query, quote_via=quote)}"
    finally:
        execute_statement(f"DROP SCHEMA {schema} CASCADE")
