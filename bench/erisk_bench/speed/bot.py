"""Times the Telegram bot's intake, against a Bot API server on loopback that always has updates."""

import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from time import perf_counter

import msgspec

from erisk_edge import EriskError, Monitor
from erisk_edge.client import StoreClient
from erisk_edge.reading.telegram_messages import format_subject_id

from .load import RESPONSE_TIMEOUT_SECONDS
from .processes import read_peak_mb
from .results import Throughput
from .servers import run_server
from .systems import Record

_UPDATES_PER_POLL = 100  # Telegram's maximum
_GROUP = {"id": -1001000000001, "type": "supergroup"}
_RESULTS = {"getMe": {"id": 1, "username": "bench_bot"}, "getChatMember": {"status": "administrator"}}


class _BotApiServer(ThreadingHTTPServer):
    """Serves updates for `seconds` after the first batch, which is the warm-up. A poll confirms the previous batch."""

    def __init__(self, records: Sequence[Record], seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _BotApiHandler)
        self._records, self._seconds = records, seconds
        self.poll_times: list[float] = []
        self.finished = threading.Event()

    def _build_update(self, number: int) -> object:
        subject, text = self._records[number % len(self._records)]
        sender = {"id": subject + 1, "first_name": "Ana"}
        message = {"message_id": number + 1, "date": 1_800_000_000, "chat": _GROUP, "from": sender, "text": text}
        return {"update_id": number + 1, "message": message}

    def build_updates(self) -> list[object]:
        if not self.finished.is_set():
            self.poll_times.append(perf_counter())
            if len(self.poll_times) < 3 or self.poll_times[-1] - self.poll_times[1] < self._seconds:
                end = len(self.poll_times) * _UPDATES_PER_POLL
                return list(map(self._build_update, range(end - _UPDATES_PER_POLL, end)))
            self.finished.set()
        return []

    def handle_error(self, *_: object) -> None:
        """The bot is killed with its connections open."""


class _BotApiHandler(BaseHTTPRequestHandler):
    server: _BotApiServer
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        method = self.path.rpartition("/")[2]
        result = self.server.build_updates() if method == "getUpdates" else _RESULTS.get(method, True)
        body = msgspec.json.encode({"ok": True, "result": result})
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def measure_bot_intake(model: Path, records: Sequence[Record], store: Path, seconds: float) -> Throughput:
    with Monitor(model, store) as monitor:
        for subject in {subject for subject, _ in records}:
            monitor.grant_consent(format_subject_id(subject + 1))
    with _BotApiServer(records, seconds) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        settings = {"telegram_api_url": f"http://127.0.0.1:{api.server_port}", "telegram_groups": str(_GROUP["id"])}
        try:
            with run_server(model, store, telegram_token="1:bench", **settings) as server:
                if not api.finished.wait(seconds + RESPONSE_TIMEOUT_SECONDS):
                    raise EriskError("the bot stopped polling: the cause is above")
                peak_mb = read_peak_mb(server.pid)
        finally:
            api.shutdown()
    sent_count = (len(api.poll_times) - 1) * _UPDATES_PER_POLL
    with StoreClient(store) as client:
        # A command in the workload is not scored, so a small shortfall is possible.
        if (stored_count := sum(export.assessment.messages_seen for export in client.export())) < sent_count * 0.9:
            raise EriskError(f"the bot stored {stored_count} of {sent_count} messages")
    return Throughput((sent_count - _UPDATES_PER_POLL) / (api.poll_times[-1] - api.poll_times[1]), peak_mb)
