"""`erisk-edge distill`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from erisk_edge.cli.corpus_options import add_corpus_options
from erisk_edge.cli.options import DIRECTORY, cache_option
from erisk_edge.corpora import read_corpus
from erisk_edge.reading import SourceFile, read_texts

from ..distillation import Distillation, distill_texts
from ..training.recipe_files import load_recipe
from .options import seed_option, teachers_option


class DistillRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    teachers: tuple[str, ...] = ("mpnet",)
    student: Distillation = Distillation()


def _read_source_texts(path: Path, corpus: dict[str, Any]) -> Iterator[str]:
    if path.is_dir() or path.suffix.lower() == ".zip":
        yield from (message.text for subject in read_corpus(path, **corpus).subjects for message in subject.messages)
    elif ".txt" in path.name.lower():
        yield from SourceFile.from_path(path).read_text(corpus["reading"]).splitlines()
    else:
        yield from read_texts(path, corpus["reading"])


@click.command()
@click.argument("text", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=DIRECTORY, help="The student's output directory.")
@teachers_option
@click.option("--recipe", metavar="NAME|FILE", help="robertuito-beto, or a TOML file.  [default: mpnet, 10 epochs]")
@add_corpus_options
@seed_option
@cache_option
def distill(
    text: tuple[Path, ...],
    out: Path,
    teachers: tuple[str, ...],
    recipe: str | None,
    seed: int,
    cache: Path,
    **corpus: Any,
) -> None:
    """Distill one or more teachers into a small student.

    Each TEXT is a .txt file with one message per line, a table with a "text" field, or a corpus. An interrupted run
    resumes when the same command is run again.
    """
    settings = load_recipe(recipe, DistillRecipe) if recipe else DistillRecipe()
    texts = [message for path in text for message in _read_source_texts(path, corpus)]
    out.mkdir(parents=True, exist_ok=True)
    distill_texts(texts, teachers or settings.teachers, settings.student, seed, cache).save(out)
    click.echo(f"Wrote the student to {out}. Next: erisk-edge train DATA --student {out} --out BUNDLE")
