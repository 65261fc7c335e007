"""Tables for model cards."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return tabulate(rows, header, tablefmt="github", floatfmt=".3f")
