"""JSON and UTF-8 decoding that raises InputError."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import InputError


def parse_json(content: str | bytes) -> Any:
    """Decode `content`. Unlike msgspec, `json` accepts NaN and lone surrogates, as in a truncated emoji."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} (character {error.pos + 1})") from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text") from None
    except RecursionError, ValueError:
        raise InputError("the JSON is nested too deeply or has a number with too many digits") from None


def read_text_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
