"""Campaign directory layouts: MentalRiskES JSON by subject or by round, and eRisk XML."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from ..errors import InputError
from ..reading import ReadOptions, Row, SourceFile, prefix_error_location, read_rows
from ..reading.ids import SubjectIdNormalizer
from ..reading.messages import MESSAGE_FIELDS
from ..reading.progress import show_progress
from ..reading.tables import NoRowsError

_ROUND = re.compile(r"round_?(\d{1,9})\.json")


def _is_gold(file: SourceFile) -> bool:
    return "gold" in file.name.stem and file.name.suffix in (".txt", ".csv", ".tsv", ".xlsx")


def _is_message_file(file: SourceFile) -> bool:
    return file.name.suffix in (".json", ".xml") and not file.name.stem.startswith("gold")


def _select_directories(directories: list[PurePosixPath], root: Path, splits: Sequence[str]) -> list[PurePosixPath]:
    selected = []
    for split in splits or [""]:
        split_parts = set(PurePosixPath(split.lower()).parts)
        matches = [
            directory
            for directory in directories
            if split_parts <= {part.lower() for part in (root.resolve().stem, *directory.parts)}
            and (len(directories) == 1 or not split_parts or split_parts & {part.lower() for part in directory.parts})
        ]
        if len(matches) != 1:
            problem = f"{len(matches)} message directories" + (f" that match {split!r}" if split else "")
            choices = ", ".join(map(str, (matches or directories)[:12]))
            raise InputError(f"{root} has {problem}: choose with --split among {choices}")
        selected += matches
    return list(dict.fromkeys(selected))


def _select_gold_file(
    files: Sequence[SourceFile], directory: PurePosixPath, root: Path, gold: Path | None
) -> SourceFile:
    """Return the nearest gold file in or above `directory`, so that a split never uses another split's labels."""
    if gold and Path(gold).is_file():
        return SourceFile.from_path(gold)
    suffix = Path(gold).parts if gold else ()
    candidates = [file for file in files if (file.path.parts[-len(suffix) :] == suffix if suffix else _is_gold(file))]
    for container in (directory, *directory.parents):
        locations = (str(container).lower(), str(container / "gold").lower())
        matches = [file for file in candidates if str(file.path.parent).lower() in locations]
        if len(matches) == 1:
            return matches[0]
        if matches:
            choices = ", ".join(file.path.name for file in matches)
            raise InputError(f"{root / container} has several gold files: choose with --gold among {choices}")
    if gold:
        raise InputError(f"the gold file {gold} is neither on disk nor beside {root / directory}")
    raise InputError(f"found no gold file for {root / directory}: name it with --gold")


def _read_round_rows(files: Sequence[SourceFile], options: ReadOptions) -> Iterator[tuple[str, Row]]:
    numbered = []
    for file in files:
        if not (match := _ROUND.fullmatch(str(file.name))):
            raise InputError(f"{file.origin} is among round files but is not one: move it to another directory")
        numbered.append((int(match[1]), file))
    numbered.sort(key=lambda pair: pair[0])
    first_round = min(1, numbered[0][0])
    for expected, (number, file) in enumerate(show_progress(numbered, "reading", "file", len(files)), first_round):
        if number != expected:
            problem = f"round {expected} is missing" if number > expected else f"round {number} has two files"
            raise InputError(f"{file.origin}: {problem}")
        with suppress(NoRowsError):  # a client saves the empty reply that ends a campaign
            for row in read_rows(file.load_into_memory(), ["subject", "text"], MESSAGE_FIELDS, options):
                row.fields["round"] = number
                yield str(file.path.parent), row


def _read_erisk_rows(file: SourceFile, options: ReadOptions) -> tuple[str, list[Row]]:
    content = file.read_text(options) if file.get_encoding(options) else file.read_bytes()  # XML declares its encoding
    with prefix_error_location(file.origin):
        try:
            individual = ElementTree.fromstring(content.lstrip())
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"not valid XML: {error}; if it is not UTF-8, give --encoding {file.path.name}=cp1252"
            ) from None
        if individual.tag != "INDIVIDUAL":
            raise InputError("not an eRisk subject: its root element must be INDIVIDUAL")
    rows = []
    for number, writing in enumerate(individual.iter("WRITING"), 1):
        title, text = (
            "".join(part for tag in writing.iter(name) for part in tag.itertext()) for name in ("TITLE", "TEXT")
        )
        fields = {"text": join_writing(title, text), "time": writing.findtext("DATE")}
        rows.append(Row(f"{file.origin}, writing", number, fields))
    if not rows:
        raise InputError(f"{file.origin} has no messages")
    return individual.findtext("ID", ""), rows


def join_writing(title: str, text: str) -> str:
    """Join the `title` and `text` of an eRisk writing. Either may be empty."""
    return "\n".join(filter(None, (title.strip(), text.strip())))


def _read_subject_rows(files: Sequence[SourceFile], options: ReadOptions) -> Iterator[tuple[str, Row]]:
    for file in show_progress(files, "reading", "file", len(files)):
        if file.name.suffix == ".xml":
            subject, rows = _read_erisk_rows(file, options)
        else:
            subject = file.path.name[: len(file.name.stem)]
            rows = list(read_rows(file.load_into_memory(), ["text"], [*MESSAGE_FIELDS, "round"], options))
        for row in rows:
            row.fields["subject"] = subject
            yield file.origin, row


def _read_directory_rows(directories: Sequence[Sequence[SourceFile]], options: ReadOptions) -> Iterator[Row]:
    normalize_subject = SubjectIdNormalizer(options)
    containers: dict[str, str] = {}  # file or round directory, by subject
    for files in directories:
        read_files = _read_round_rows if any(_ROUND.fullmatch(str(file.name)) for file in files) else _read_subject_rows
        for container, row in read_files(files, options):
            with prefix_error_location(row.location):
                if containers.setdefault(subject := normalize_subject(row.fields["subject"]), container) != container:
                    raise InputError(f"the subject {subject!r} is in two files")
            yield row


def read_layout(
    files: Sequence[SourceFile], root: Path, gold: Path | None, splits: Sequence[str], options: ReadOptions
) -> tuple[Iterator[Row], list[SourceFile]]:
    """Return the message rows of the selected `splits`, and their gold files."""
    directories: dict[PurePosixPath, list[SourceFile]] = {}
    for file in filter(_is_message_file, files):
        directories.setdefault(file.path.parent, []).append(file)
    if not directories:
        raise InputError(
            f"{root} has no .json or .xml files of messages: name a table or a zip archive by its own path, "
            "or give --task mentions for texts in the SocialDisNER layout"
        )
    selected = _select_directories(list(directories), root, splits)
    gold_files = {(file := _select_gold_file(files, directory, root, gold)).origin: file for directory in selected}
    rows = _read_directory_rows([directories[directory] for directory in selected], options.to_lenient())
    return rows, list(gold_files.values())
