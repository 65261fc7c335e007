"""Maps column headings to fields. Errors quote only known headings, since an unknown one may be message text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from ..errors import InputError
from .options import DEFAULTS, ReadOptions
from .rows import Row

# Compared without case, accents, spaces or punctuation. `id` alone is omitted: it may identify a user or a message.
HEADINGS = {
    "subject": "subject, usuario, user, nick, author, autor, sender, remitente, sujeto, usuaria, persona, from, "
    "participant, participante, username, nickname, subject id, user id, author id, sender id, from id, "
    "id usuario, id de usuario, id del usuario, usuario id, id sujeto, nombre de usuario",
    "text": "text, mensaje, message, texto, content, contenido, body, comment, comentario, tweet, tuit, "
    "message text, texto del mensaje",
    "time": "time, hora, timestamp, datetime, created at, sent at, fecha y hora, marca temporal, "
    "fecha hora, marca de tiempo, created utc",
    "date": "date, fecha, message date, date sent, sent date, fecha mensaje, fecha del mensaje, fecha envío, "
    "fecha de envío",
    "message_id": "message id, id mensaje, id message, msg id, mensaje id, id de mensaje, id del mensaje",
    "label": "label, etiqueta, labels, etiquetas",
    "contexts": "contexts, contextos, contexto",
    "round": "round, ronda",
    "split": "split, partición",
    "score": "score, puntuación",
}


def resolve_field_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", heading).strip("\ufeff").strip().lower())


def normalize_column_name(name: str) -> str:
    """Return the case-folded letters and digits of `name`, without a trailing parenthesis such as "(UTC)"."""
    name = re.sub(r"(?<=.)\([^(]*\)\s*$", "", name[:200])
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


_DATE_LIKE_NAME = re.compile(r"((fecha|date|timestamp)_\w{1,30}|\w{1,30}_(date|timestamp))")
_FIELD_BY_HEADING = {
    normalize_column_name(heading): field for field, headings in HEADINGS.items() for heading in headings.split(", ")
}


_DISCORD_HEADINGS = frozenset({"authorid", "author", "date", "content"})
_PERSON_NAME = re.compile(
    r"(display|screen|full|first|user|member|author|sender)?_?name|nombre(_completo|_y_apellidos)?|e_?mail|correo.*"
    r"|alias|apodo|handle|login|member|miembro|poster|posted_by|writer|autora|escrito_por|enviado_por|qui[eé]n|de"
)


def is_discord_header(headings: Sequence[str]) -> bool:
    return _DISCORD_HEADINGS.issubset(map(normalize_column_name, headings))


def _reject_date_like_columns(names: Sequence[str]) -> None:
    """Raise InputError for an unmapped date column: ignoring it would reverse a newest-first export."""
    if name := next(filter(_DATE_LIKE_NAME.fullmatch, names), None):
        raise InputError(
            f"the column {name!r} may hold each message's timestamp: "
            f"give --column time={name} if so, or --column time= to keep the file's order"
        )


class Columns:
    """Resolves `required` and `optional` fields to columns. Either field satisfies a required "a|b"."""

    def __init__(self, required: Sequence[str] = (), optional: Sequence[str] = (), options: ReadOptions = DEFAULTS):
        self._required = [choices.split("|") for choices in required]
        self._requested = list(dict.fromkeys([*(name for choices in self._required for name in choices), *optional]))
        self._selected = {field: heading for field, heading in options.columns.items() if field in self._requested}
        self._lenient = options.lenient
        self._unmatched = {field for field, heading in self._selected.items() if heading and not options.lenient}
        self.person_column = ""  # may hold the sender, where the column `subject` may hold a topic
        self._is_person_first = False
        self._person_by_subject: dict[str, str] = {}
        self._get_cached_renaming = lru_cache(256)(self._get_renaming)

    @property
    def selects_by_number(self) -> bool:
        """Whether every required field is selected by column number, so that no header is needed."""
        numbered = all(self._selected.get(choices[0], "").isdecimal() for choices in self._required)
        return numbered and bool(self._required) and not self._lenient

    def _find_column_indices(self, headings: Sequence[str]) -> dict[str, list[int]]:
        keys = [normalize_column_name(heading) for heading in headings]
        indices_by_field: dict[str, list[int]] = {}
        for field, choice in self._selected.items():
            indices = [index for index, heading in enumerate(headings) if choice and heading.strip() == choice]
            indices = indices or [
                index for index, key in enumerate(keys) if key and key in map(normalize_column_name, choice.split("|"))
            ]
            if choice.isdecimal() and not self._lenient:
                indices = [index for index in range(len(keys)) if index + 1 == int(choice)]
            if indices or not (choice and self._lenient):
                indices_by_field[field] = indices
        selected_indices = {index for indices in indices_by_field.values() for index in indices}
        if self._selected.get("time") == "":
            indices_by_field.setdefault("date", [])
        if "subject" in self._requested and _DISCORD_HEADINGS.issubset(keys):  # names change, and Author is one
            indices_by_field.setdefault("subject", [keys.index("authorid")])
        for field in self._requested:
            aliases = (field, normalize_column_name(field))
            indices = [index for index, key in enumerate(keys) if _FIELD_BY_HEADING.get(key, key) in aliases]
            indices_by_field.setdefault(field, [index for index in indices if index not in selected_indices])
        return indices_by_field

    def find_missing_fields(self, headings: Sequence[str]) -> list[str]:
        indices_by_field = self._find_column_indices(headings)
        return [choices[0] for choices in self._required if not any(indices_by_field[name] for name in choices)]

    def count_known_headings(self, headings: Sequence[str]) -> int:
        known = _FIELD_BY_HEADING.keys() | set(
            map(normalize_column_name, [*self._requested, *"|".join(self._selected.values()).split("|")])
        ) - {""}
        return sum(key in known and not key.isdecimal() for key in map(normalize_column_name, headings))

    def _format_option_hint(self, field: str) -> str:
        return f"--column {field}=NAME" if self._lenient else f"--column {field}=NAME or {field}=NUMBER"

    def format_missing_column_error(self, field: str) -> str:
        if choice := self._selected.get(field):
            return f"there is no column {choice!r}, which --column {field}={choice} names"
        aliases = HEADINGS.get(field, field).split(", ")[1:4]
        alias_hint = f" (or {', '.join(aliases)}...)" if aliases else ""
        return f"the field {field!r}{alias_hint} is missing: select its column with {self._format_option_hint(field)}"

    def resolve_names(self, headings: Sequence[str]) -> list[str]:
        """Return each column's field name, or "" for an ignored column."""
        if missing := self.find_missing_fields(headings):
            raise InputError(self.format_missing_column_error(missing[0]))
        names = ["" if name in self._requested else name for name in map(resolve_field_name, headings)]
        name_counts = Counter(names)
        names = [f"{name}_{index}" if name and name_counts[name] > 1 else name for index, name in enumerate(names, 1)]
        for field, indices in self._find_column_indices(headings).items():
            if len(indices) > 1:
                choices = " and ".join(f"{headings[index].strip()!r} (column {index + 1})" for index in indices[:4])
                raise InputError(f"{choices} could each be the {field}: choose with {self._format_option_hint(field)}")
            for index in indices:
                names[index] = field
                self._unmatched.discard(field)
        lacks_time = "time" in self._requested and "time" not in self._selected and not {"time", "date"} & set(names)
        if lacks_time and "text" in names:
            _reject_date_like_columns(names)
        if {"subject", "text"} <= set(names) and "subject" in self._requested and "subject" not in self._selected:
            index = names.index("subject")
            if normalize_column_name(headings[index]) == "subject" and (
                person_column := next(filter(_PERSON_NAME.fullmatch, names), None)
            ):
                self.person_column, self._is_person_first = person_column, names.index(person_column) < index
        return names

    def check_subject_is_person(self, row: Row) -> None:
        """Raise InputError if `subject` looks like the topic of a forum post or an e-mail from `person_column`."""
        subject, person = (
            str(row.get_optional(name) or "").strip().lower() for name in ("subject", self.person_column)
        )
        if not (subject and person):
            return
        is_id = subject in person or person in subject or (" " not in subject and any(map(str.isdigit, subject)))
        is_shared = self._person_by_subject.setdefault(subject, person) != person
        if is_shared or (not is_id and (self._is_person_first or " " in subject)):
            raise InputError(
                f"{row.location}: the column 'subject' may hold a topic, and {self.person_column!r} the sender: "
                f"choose with --column subject={self.person_column} or --column subject=subject"
            )

    def _get_renaming(self, keys: tuple[str, ...]) -> list[str] | None:
        names = self.resolve_names(keys)
        return None if tuple(names) == keys else names

    def build_row(self, prefix: str, number: int, record: object) -> Row:
        try:
            if type(record) is not dict:
                raise InputError("a record must be a JSON object")
            names = self._get_cached_renaming(tuple(record))
        except InputError as error:
            raise InputError(f"{prefix} {number}: {error}") from None
        return Row(prefix, number, dict(zip(names, record.values(), strict=True)) if names else record)

    def check_selected_columns(self, origin: str) -> None:
        """Raise InputError if a --column value matched no column. Call it after the last row."""
        if self._unmatched:
            raise InputError(f"{origin}: {self.format_missing_column_error(min(self._unmatched))}")
