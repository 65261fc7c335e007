"""Selection of a workbook's sheets or an export's chats."""

from collections.abc import Sequence

from ...errors import InputError
from ..options import ReadOptions


def select_named_parts(names: Sequence[str], kind: str, origin: str, options: ReadOptions) -> list[int]:
    """Return the indices of the `names` that `options.sheets` selects."""
    requested = {name.strip().casefold(): name for name in options.sheets}
    keys = [name.strip().casefold() for name in names]
    if not options.lenient and (unknown := requested.keys() - keys):
        raise InputError(f"{origin} has no {kind} {requested[min(unknown)]!r}: {_format_choices(names, kind)}")
    return [index for index, key in enumerate(keys) if key in requested]


def check_single_part(names: Sequence[str], kind: str, origin: str) -> None:
    if len(names) > 1:
        raise InputError(f"{origin} has {len(names)} {kind}s that could be read: {_format_choices(names, kind)}")


def _format_choices(names: Sequence[str], kind: str) -> str:
    return f"choose with --{kind}, once for each, among {', '.join(map(repr, names[:30]))}"
