"""Reads messages labelled with their voice, such as the TSV of SMM4H 2022's task 5."""

from pathlib import Path

from ..errors import InputError
from ..inference.voice import VOICES
from ..reading import ReadOptions, prefix_error_location, read_rows
from ..reading.columns import normalize_column_name

_NAMES = {"selfreports": "self", "nonpersonalreports": "other", "litnewsmentions": "news"} | {
    voice: voice for voice in VOICES
}


def parse_voice_label(label: str) -> str | None:
    return _NAMES.get(normalize_column_name(label))


def read_voices(path: Path, options: ReadOptions) -> list[tuple[str, str]]:
    """Return the (text, voice) pairs of the table at `path`."""
    examples = []
    for row in read_rows(path, ["text|tweet_text", "label"], options=options):
        with prefix_error_location(row.location):
            text = row.get_optional("text") or row.get_optional("tweet_text")
            voice = parse_voice_label(str(row.get_required("label")))
            if voice is None:
                raise InputError(
                    "the label must be self, other or news, or Self_reports, non-personal_reports or Lit-News_mentions"
                )
            if not isinstance(text, str):
                raise InputError("the text is empty")
            examples.append((text, voice))
    return examples
