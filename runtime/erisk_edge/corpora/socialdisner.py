"""The SocialDisNER layout: a .txt file for each text, and the mentions of all of them in one TSV file."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..inference.mentions.spans import Span
from ..reading import ReadOptions, Row, SourceFile, prefix_error_location, read_rows
from ..reading.ids import normalize_id
from ..reading.options import DEFAULTS
from ..reading.spreadsheets import escape_spreadsheet_cell
from .archives import is_tree, open_tree

_COLUMNS = ("tweets_id", "begin", "end", "type", "extraction")
_MAX_MISALIGNED_SHARE = 0.001  # the official file has one such row, which the official scorer counts


class AnnotatedText(NamedTuple):
    id: str
    text: str
    spans: list[Span]


class Extraction(NamedTuple):
    span: Span
    text: str | None
    location: str

    def matches_text(self, text: str) -> bool:
        excerpt = text[slice(*self.span)]
        return self.span[1] <= len(text) and (self.text is None or self.text.split() == excerpt.split())


def _parse_span(row: Row) -> Span:
    begin, end = (str(normalize_id(row.get_required(name))) for name in ("begin", "end"))
    if not (all(digits.isdecimal() and len(digits) < 10 for digits in (begin, end)) and int(begin) < int(end)):
        raise InputError("begin and end must be non-negative integers, with begin < end")
    return int(begin), int(end)


def read_extractions(file: Path | SourceFile, options: ReadOptions = DEFAULTS) -> dict[str, list[Extraction]]:
    """Return the extractions of a gold or predictions file, by text ID."""
    extractions = defaultdict(list)
    for row in read_rows(file, ["tweets_id|tweet_id", "begin", "end"], ["extraction"], options):
        with prefix_error_location(row.location):
            name = str(row.get_optional("tweets_id") or row.get_optional("tweet_id") or "").strip().removeprefix("'")
            if not name or "E+" in name.upper():
                raise InputError("the id is missing, or a spreadsheet has rounded it")
            extractions[name].append(Extraction(_parse_span(row), row.get_optional("extraction"), row.location))
    return dict(extractions)


def write_extractions(texts: Iterable[AnnotatedText], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(_COLUMNS)
        for name, text, spans in texts:
            # The official scorer requires unescaped numeric IDs.
            escaped_id = name if name.isdecimal() else escape_spreadsheet_cell(name)
            for start, end in spans:
                excerpt = " ".join(text[start:end].split())
                cell = excerpt if excerpt[0].isalnum() else escape_spreadsheet_cell(excerpt)
                writer.writerow([escaped_id, start, end, "ENFERMEDAD", cell])


def _find_mention_tables(files: list[SourceFile]) -> list[SourceFile]:
    return [file for file in files if file.name.suffix in (".tsv", ".csv") and "mention" in file.name.stem]


def is_socialdisner(path: Path) -> bool:
    if not is_tree(path):
        return False
    with open_tree(path) as files:
        return bool(_find_mention_tables(files))


def read_socialdisner(
    path: Path, gold: Path | None = None, options: ReadOptions = DEFAULTS
) -> dict[str, list[AnnotatedText]]:
    """Return the texts under `path` by parent directory name. Without a mentions file, they have no spans."""
    with open_tree(path) as files:
        tables: list[Path | SourceFile] = [gold] if gold else [*_find_mention_tables(files)]
        if len(tables) > 1:
            raise InputError(f"{path} has several mentions files: choose one with --gold")
        extractions = read_extractions(tables[0], options) if tables else {}
        text_files = [file for file in files if file.name.suffix == ".txt"]
        # Text files in ancestor directories are notes and ID lists.
        ancestors = {directory for file in text_files for directory in file.path.parent.parents}
        texts = [(file.path, file.read_text(options)) for file in text_files if file.path.parent not in ancestors]
    if not texts:
        raise InputError(f"{path} holds no .txt files")
    parts, tweet_ids, misaligned = defaultdict(list), set(), []
    for name, text in texts:
        if name.stem in tweet_ids:
            raise InputError(f"{path} has two texts with the id {name.stem}")
        tweet_ids.add(name.stem)
        text_extractions = extractions.get(name.stem, [])
        if not text_extractions or not all(
            extraction.matches_text(text) for extraction in text_extractions
        ):  # the offsets assume LF
            text = text.replace("\r\n", "\n")
        misaligned += [extraction.location for extraction in text_extractions if not extraction.matches_text(text)]
        parts[name.parent.name.lower()].append(
            AnnotatedText(name.stem, text, sorted({extraction.span for extraction in text_extractions}))
        )
    if unknown := extractions.keys() - tweet_ids:
        raise InputError(f"{extractions[min(unknown)][0].location}: {path} has no text with this id")
    if len(misaligned) > _MAX_MISALIGNED_SHARE * sum(map(len, extractions.values())):
        raise InputError(
            f"{misaligned[0]}: the extraction is not at these offsets, which must count code points from 0"
        )
    return dict(parts)
