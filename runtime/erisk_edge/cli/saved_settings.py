"""The settings file that `erisk-edge setup` writes: defaults for the ERISK_EDGE_* variables."""

import json
import os
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from .settings import get_data_directory


def get_settings_path() -> Path:
    return get_data_directory() / "settings.toml"


def read_saved_settings() -> dict[str, str]:
    path = get_settings_path()
    if not os.path.exists(path):  # also false if the home directory is inaccessible  # noqa: PTH110
        return {}
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f'{path}: {error}; each line must have the form ERISK_EDGE_NAME = "value"') from None
    if not all(name.startswith("ERISK_EDGE_") and isinstance(value, str | int) for name, value in settings.items()):
        raise InputError(f'{path}: each line must have the form ERISK_EDGE_NAME = "value"')
    return {name: str(value) for name, value in settings.items()}


def load_saved_settings() -> None:
    """Copy the saved settings to the environment. A variable that is already set takes precedence."""
    for name, value in read_saved_settings().items():
        os.environ.setdefault(name, value)


def format_toml(values: Mapping[str, str]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())


def write_private_file(path: Path, content: str) -> None:
    """Replace `path` atomically with a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete_on_close=False) as file:
        file.write(content)
        file.close()
        Path(file.name).replace(path)
