"""Normalization of subject and message IDs exported from spreadsheets and data frames."""

import re
import unicodedata
from typing import Any

from ..errors import InputError
from ..messages import validate_id
from .options import DEFAULTS, ReadOptions
from .rows import is_blank

SPREADSHEET_ERRORS = frozenset(
    {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#N/A", "#¿NOMBRE?", "#¡VALOR!", "#¡REF!", "#¡DIV/0!", "#N/D", "#ERROR!"}
)
_SCIENTIFIC_NOTATION = re.compile(r"-?\d[.,]\d+[eE]\+\d\d")


def normalize_id(value: Any) -> Any:
    """Strip surrounding whitespace, and the .0 that pandas appends in a column with missing values."""
    if type(value) is float:
        if value.is_integer() and abs(value) < 2**53:
            return f"{value:.0f}"
        return f"{value:.14E}" if value > 1e15 else value
    if type(value) is str and (value := value.strip()).endswith(".0") and value[:-2].lstrip("-").isdecimal():
        return value[:-2]
    return value


class SubjectIdNormalizer:
    """Maps subject IDs to a canonical form, and rejects IDs that differ only in case unless an option decides."""

    def __init__(self, options: ReadOptions = DEFAULTS) -> None:
        self._case = options.subject_case
        self._cache: dict[object, str] = {}
        self._first_spellings: dict[str, str] = {}

    def __call__(self, value: object, is_exact: bool = False) -> str:
        """With `is_exact`, IDs that differ only in case are two subjects by default."""
        if type(value) not in (str, int):
            return self._normalize_subject(value, is_exact)
        if (subject := self._cache.get(value)) is None:
            subject = self._cache[value] = self._normalize_subject(value, is_exact)
        return subject

    def _normalize_subject(self, value: object, is_exact: bool) -> str:
        if is_blank(value):
            raise InputError("the subject is empty: fill it in, or choose another column with --column subject=NAME")
        subject = unicodedata.normalize("NFC", validate_id(normalize_id(value), "subject"))
        if subject in SPREADSHEET_ERRORS or _SCIENTIFIC_NOTATION.fullmatch(subject):
            raise InputError(
                f"a spreadsheet has converted the subject to {subject}, which may match several IDs: "
                "export it again with that column as text, or choose another with --column subject=NAME"
            )
        if self._case == "keep" or (is_exact and not self._case):
            return subject
        folded = unicodedata.normalize("NFKC", subject).lower()
        if self._case == "ignore":
            return folded
        if (first := self._first_spellings.setdefault(subject if folded == subject else folded, subject)) != subject:
            raise InputError(
                f"the subjects {first!r} and {subject!r} differ only in case or Unicode form: "
                "give --subject-case ignore if they are one person, or --subject-case keep if they are two"
            )
        return subject
