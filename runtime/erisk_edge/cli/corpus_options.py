"""The command-line options of `read_corpus`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .options import add_reading_options
from .settings import apply_options


def build_names_option[Command: Callable[..., Any]](flag: str, help: str) -> Callable[[Command], Command]:
    """Return a repeatable option that takes comma-separated names."""

    def split_names(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.strip() for value in values for name in value.split(",") if name.strip())

    return click.option(flag, multiple=True, callback=split_names, metavar="NAME,...", help=help)


def add_corpus_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the parameters `gold`, `split`, `label_columns`, `negative`, `no_negative`, `positive` and `reading`."""
    options: list[Callable[..., Any]] = [
        click.option(
            "--gold", type=click.Path(path_type=Path), metavar="FILE", help="The gold file, or its name in the corpus."
        ),
        build_names_option("--split", "The part to read, such as train or raw/Depress. Several are joined."),
        build_names_option("--label-columns", "The columns that hold the labels."),
        click.option("--negative", metavar="CLASS", help="The class with no risk.  [default: none, control, 0, ...]"),
        click.option("--no-negative", is_flag=True, help="Every class is a risk."),
        build_names_option("--positive", "Make the task binary, with these classes as the risk."),
        add_reading_options,
    ]
    return apply_options(command, options)
