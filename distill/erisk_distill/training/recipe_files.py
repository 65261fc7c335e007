"""Loads TOML recipes: built-in ones from `recipes/` by name, and others by path."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from erisk_edge.decoding import read_text_lines
from erisk_edge.errors import InputError

RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes"


def _load_tables(name: str, base_directory: Path, depth: int = 0) -> dict[str, Any]:
    """Return the keys of the recipe `name`, merged over those of the recipe that it `extends`."""
    built_in = {path.stem: path for path in sorted(RECIPE_DIRECTORY.glob("*.toml"))}
    path = built_in.get(name, base_directory / name)
    if not path.is_file():
        raise InputError(f"the recipe {name} is neither a file nor one of {', '.join(built_in)}")
    if depth > len(built_in):
        raise InputError(f"the recipe {name} extends itself")
    tables = tomllib.loads("".join(read_text_lines(path)))
    if "extends" not in tables:
        return tables
    base = _load_tables(str(tables.pop("extends")), path.parent, depth + 1)
    shared_keys = [key for key, value in tables.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | tables | {key: base[key] | tables[key] for key in shared_keys}


def load_recipe[Recipe](name: str, recipe_type: type[Recipe]) -> Recipe:
    try:
        return msgspec.convert(_load_tables(name, Path()), recipe_type)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"the recipe {name} doesn't suit this command: {error}") from None
