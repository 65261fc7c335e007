"""Temporary servers on loopback, for the tests and the scripts: erisk-edge, PostgreSQL and a webhook receiver."""

import base64
import json
import os
import random
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

import httpx

TOKEN = secrets.token_urlsafe()
WEBHOOK_SECRET = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
_PHRASES = (
    "hola a todos",
    "mañana hay partido",
    "qué risa jajaja 😂",
    "llevo semanas sin ganas de nada",
    "no puedo dormir de los nervios",
    "mi hermana viene a cenar",
    "ya no quiero seguir viviendo",
    "hoy salgo tarde del trabajo",
    "me siento muy sola 😭",
    "gracias por la ayuda",
    "me falta el aire y me tiembla todo",
    "alguien juega esta noche?",
)


def generate_chat_line(rng: random.Random) -> str:
    return ", ".join(rng.sample(_PHRASES, rng.randint(1, 3)))


def report_missing_tool(reason: str) -> None:
    """Skip the current test, or fail it if REQUIRE_TEST_TOOLS is set, as it is in CI."""
    import pytest

    (pytest.fail if os.environ.get("REQUIRE_TEST_TOOLS") else pytest.skip)(reason)


def wait_until(condition: Callable[[], object], timeout: float = 30) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition is still false after {timeout} s")
        time.sleep(0.02)


def create_client(url: str = "", token: str | None = TOKEN) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # Plain HTTP on loopback: no proxy, and no certificates to load.
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


class Server:
    """`erisk-edge serve` in a subprocess. `url` is None while it is down. Its log goes to `log`."""

    def __init__(
        self,
        directory: Path,
        *arguments: object,
        environment: Mapping[str, str] = {},
        command_prefix: Sequence[str] = (),
    ) -> None:
        self._command = [
            *command_prefix,
            sys.executable,
            "-m",
            "erisk_edge",
            "serve",
            "--port",
            "0",
            *map(str, arguments),
        ]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ERISK_EDGE_")}
        defaults = {"ERISK_EDGE_TOKEN": TOKEN, "ERISK_EDGE_WEBHOOK_SECRET": WEBHOOK_SECRET, "HOME": str(directory)}
        self._environment = {**inherited, **defaults, "XDG_DATA_HOME": str(directory), **environment}
        self.log = directory / "server.log"
        self.url: str | None = None

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self.process.stdout
        self.banner = ""
        while not self.banner.endswith("}'\n") and (line := self.process.stdout.readline()):  # up to the curl line
            self.banner += line
        if not (match := re.search(r"http://[\d.]+:\d+", self.banner)):
            self.stop()
            raise RuntimeError(f"the server did not start: {self.log.read_text()}")
        self.url = match[0]
        self.link = next(line for line in self.banner.splitlines() if line.startswith(f"{self.url}/console/"))

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(signal_number)
        self.url = None
        self.process.communicate(timeout=60)
        return self.process.returncode

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.url:
            self.stop()


class Postgres:
    """A new cluster in a temporary directory, with a random password."""

    def __init__(self, fsync: bool = True) -> None:
        self._options = "" if fsync else "-F"

    @staticmethod
    def find_binary_directory() -> Path | None:
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        return Path(initdb).resolve().parent if initdb else None

    def __enter__(self) -> Self:
        self._directory = Path(tempfile.mkdtemp(prefix="erisk-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.password = secrets.token_hex(12)
        (self._directory / "password").write_text(self.password)
        if self._user:
            shutil.chown(self._directory, self._user)
            shutil.chown(self._directory / "password", self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._run_program("initdb", "-Uerisk", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        self.start()
        return self

    def _run_program(self, program: str, *arguments: str) -> None:
        if (binary_directory := self.find_binary_directory()) is None:
            raise RuntimeError("PostgreSQL is not installed")
        command = [str(binary_directory / program), "-D", "data", *arguments]
        env = os.environ | {"LC_ALL": "C"}
        subprocess.run(command, cwd=self._directory, user=self._user, env=env, check=True, stdout=subprocess.PIPE)

    def start(self) -> None:
        self._run_program("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k '' {self._options}")

    def crash(self) -> None:
        """Stop without a checkpoint, so that the next start recovers from the WAL."""
        self._run_program("pg_ctl", "stop", "-m", "immediate")

    def _build_url(self, database: str) -> str:
        return f"postgresql://erisk:{self.password}@127.0.0.1:{self._port}/{database}"

    def create_store_url(self) -> str:
        """Return the URL of a new schema, which is faster to create than a database."""
        import psycopg

        schema = f"s{secrets.token_hex(6)}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self._build_url('postgres')}?options=-csearch_path%3D{schema}"

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._directory)


class Receiver:
    """Records every webhook as (headers, body). Responds with `statuses` in order, then with 204."""

    url: str

    def __init__(self) -> None:
        self.calls: list[tuple[dict[str, str], bytes]] = []
        self.statuses: list[int] = []

    def get_events(self) -> dict[str, Any]:
        """Return the bodies, deduplicated by webhook ID."""
        return {headers["webhook-id"]: json.loads(body) for headers, body in list(self.calls)}


@contextmanager
def run_webhook_receiver() -> Iterator[Receiver]:
    receiver = Receiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            size = int(self.headers.get("content-length", -1))
            if size < 0 or len(body := self.rfile.read(size)) < size:  # the sender was killed
                return
            status = receiver.statuses.pop(0) if receiver.statuses else 204
            receiver.calls.append((dict(self.headers), body))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()
