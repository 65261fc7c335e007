"""Groups messages by subject, in scoring order."""

from collections.abc import Iterable, Sequence

from ..errors import InputError
from ..messages import Message
from ..reading import ReadOptions, Row, prefix_error_location
from ..reading.ids import normalize_id
from ..reading.messages import convert_rows_to_messages
from ..reading.sorting import sort_by_time


def filter_splits(rows: list[Row], requested: Sequence[str]) -> list[Row]:
    """Return the rows whose `split` is in `requested`, which must not be empty if there are several splits."""
    splits = [str(row.get_optional("split") or "").strip().lower() for row in rows]
    available, selected = set(splits), {name.lower() for name in requested}
    if selected and available == {""}:
        raise InputError("--split needs a column named split: name another with --column split=NAME")
    if selected - available or (not selected and len(available) > 1):
        names = ", ".join(repr(name[:40]) for name in sorted(available)[:10])
        raise InputError(f"{rows[0].location_prefix.rpartition(', ')[0]}: the splits are {names}: choose with --split")
    return [row for row, split in zip(rows, splits, strict=True) if not selected or split in selected]


def parse_round_number(row: Row, field: str = "round") -> int:
    value = str(normalize_id(row.get_required(field)))
    if not (value.isdecimal() and len(value) < 10):
        raise InputError("round must be a non-negative integer")
    return int(value)


def _sort_messages(pairs: Sequence[tuple[Row, Message]]) -> list[Message]:
    """Sort by round if every row has one, otherwise stably by time."""
    rounds = []
    for row, _ in pairs:
        if row.get_optional("round") is not None:
            with prefix_error_location(row.location):
                rounds.append(parse_round_number(row))
    if len(rounds) < len(pairs):
        return sort_by_time([message for _, message in pairs])
    return [pairs[index][1] for index in sorted(range(len(pairs)), key=rounds.__getitem__)]


def group_by_subject(rows: Iterable[Row], origin: str, options: ReadOptions) -> dict[str, list[Message]]:
    grouped: dict[str, list[tuple[Row, Message]]] = {}
    for row, message in convert_rows_to_messages(rows, origin, options):
        grouped.setdefault(message.subject, []).append((row, message))
    return {subject: _sort_messages(pairs) for subject, pairs in grouped.items()}
