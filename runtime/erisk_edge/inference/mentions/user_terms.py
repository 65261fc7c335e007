"""Reads a user's terms: a plain list, or the Spanish names of diseases in a UMLS release."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...decoding import read_text_lines
from ...errors import InputError
from .lexicon import Term, build_user_term

_NAMES_FILE, _TYPES_FILE = "MRCONSO.RRF", "MRSTY.RRF"
_DISEASE_OR_SYNDROME = "T047"
_LANGUAGE, _NAME, _SUPPRESSED = 1, 14, 16  # columns of MRCONSO
_MAX_TERM_LENGTH = 3000  # characters; UMLS's own limit is about this
_COMMENT = re.compile(r"(?:^|\s)#\s.*")
_SEPARATOR = re.compile("[,;]")
_QUOTES = '"“”«»'


def _read_rrf_rows(path: Path, column_count: int) -> Iterator[list[str]]:
    for line_number, line in enumerate(read_text_lines(path), 1):
        if len(row := line.strip().split("|")) >= column_count:
            yield row
        elif line.strip():
            raise InputError(f"{path}, line {line_number}: expected at least {column_count} fields separated by '|'")


def _read_umls_names(directory: Path) -> Iterator[str]:
    diseases = {row[0] for row in _read_rrf_rows(directory / _TYPES_FILE, 2) if row[1] == _DISEASE_OR_SYNDROME}
    for row in _read_rrf_rows(directory / _NAMES_FILE, _SUPPRESSED + 1):
        if row[0] in diseases and row[_LANGUAGE] == "SPA" and row[_SUPPRESSED] in ("N", ""):
            yield row[_NAME].removesuffix(" (trastorno)")  # SNOMED CT's semantic tag


def _read_term_list(path: Path) -> list[str]:
    names = []
    for line_number, line in enumerate(read_text_lines(path), 1):
        name = _COMMENT.sub("", line).strip()
        if len(name) > _MAX_TERM_LENGTH or "\0" in name or "\t" in name or "|" in name:
            raise InputError(f"{path}, line {line_number}: expected one term a line, in UTF-8, with no other columns")
        names += [name] * bool(name)
    # A name may contain a comma. If most do, the file has columns or a single-line list.
    if 2 * sum(bool(_SEPARATOR.search(name)) for name in names if name[0] not in _QUOTES) > len(names):
        raise InputError(f"{path}: expected one term a line; put a term that contains a comma in quotation marks")
    return [name.strip(_QUOTES) for name in names]


def read_user_terms(path: Path) -> list[Term]:
    """`path` is a list with one term per line, a UMLS directory, or one of that directory's two files."""
    if path.is_dir() or path.name in (_NAMES_FILE, _TYPES_FILE):
        names: Iterable[str] = _read_umls_names(path if path.is_dir() else path.parent)
    else:
        names = _read_term_list(path)
    if terms := [term for name in dict.fromkeys(names) if (term := build_user_term(name)).words]:
        return terms
    raise InputError(f"{path} contains no terms")
