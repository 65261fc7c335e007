"""The wire format of a round: the response to a GET."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from erisk_edge import Message
from erisk_edge.corpora.grouping import parse_round_number
from erisk_edge.corpora.layouts import join_writing
from erisk_edge.decoding import parse_json
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import compute_checksum
from erisk_edge.messages import MAX_TEXT_LENGTH, validate_id
from erisk_edge.reading import Row, prefix_error_location
from erisk_edge.reading.columns import Columns
from erisk_edge.reading.messages import parse_message_text

from .editions import Edition

_EPOCH = datetime.fromtimestamp(0, UTC)
_COLUMNS = Columns()  # the protocols fix their field names


@dataclass(frozen=True, repr=False)
class Round:
    number: int  # from 1
    texts: dict[str, str]  # by subject

    @property
    def digest(self) -> str:
        return compute_checksum(json.dumps(self.texts, sort_keys=True).encode())


def _parse_text(row: Row, field: str) -> str:
    return parse_message_text(row.get_required(field))[-MAX_TEXT_LENGTH:]  # truncated: a round cannot be skipped


def _parse_subject(row: Row, field: str) -> str:
    """Return the id without normalization: the server expects the same id back."""
    value = row.get_required(field)
    return validate_id(value.strip() if isinstance(value, str) else value, "subject")


def _extract_subject_text(thread: Row, subject: str) -> str:
    """Return the text that `subject` wrote in `thread`, without that of other authors."""
    comments = thread.get_optional("comments") or []
    if not isinstance(comments, list):
        raise InputError("comments must be a JSON array")
    parts = [thread, *(_COLUMNS.build_row("comment", index, comment) for index, comment in enumerate(comments, 1))]
    written = [part for part in parts if str(part.get_optional("author")).strip() == subject]
    return "\n".join(
        join_writing(_parse_text(part, "title") if part is thread else "", _parse_text(part, "body"))
        for part in written
    )


def _parse_record(edition: Edition, row: Row) -> tuple[int, str, str]:
    if edition.feed == "messages":
        return parse_round_number(row), _parse_subject(row, "nick"), _parse_text(row, "message")
    number = parse_round_number(row, "number")
    if edition.feed == "writings":
        return number, _parse_subject(row, "nick"), join_writing(_parse_text(row, "title"), _parse_text(row, "content"))
    subject = _parse_subject(row, "targetsubject")
    return number, subject, _extract_subject_text(row, subject)


def parse_round(edition: Edition, body: bytes) -> Round | None:
    """Return None at the end of the campaign."""
    numbers, texts = [], {}
    with prefix_error_location("the server's response"):
        if not isinstance(records := parse_json(body.decode("utf-8-sig", errors="replace")), list):
            raise InputError("expected a JSON array of records")
    for index, record in enumerate(records, 1):
        row = _COLUMNS.build_row("the server's response, record", index, record)
        with prefix_error_location(row.location):
            number, subject, text = _parse_record(edition, row)
            if subject in texts:
                raise InputError(f"the subject {subject!r} occurs twice in one round")
        numbers.append(number)
        texts[subject] = text[-MAX_TEXT_LENGTH:]
    return Round(max(numbers) + 1 - edition.first_round, texts) if texts else None


def build_round_record(edition: Edition, number: int, message: Message, serial: int, author_id: int) -> dict[str, Any]:
    """Return one element of a response. The serial numbers replace ids, which may not be integers."""
    subject, text, time = message.subject, message.text, message.time or _EPOCH
    number += edition.first_round - 1
    if edition.feed == "messages":
        record = {"id_message": serial, "nick": subject, "round": number, "message": text}
        platform = {"platform": "Telegram"} if edition.name == "mentalriskes-2025" else {}
        return record | {"date": f"{time:%Y-%m-%d %H:%M:%S}"} | platform
    common_fields = {"number": number, "title": "", "date": time.isoformat(timespec="milliseconds")}
    if edition.feed == "writings":
        return common_fields | {"id": serial, "nick": subject, "redditor": author_id, "content": text}
    thread = {"submissionId": str(serial), "author": subject, "body": text, "targetSubject": subject}
    return common_fields | thread | {"comments": []}
