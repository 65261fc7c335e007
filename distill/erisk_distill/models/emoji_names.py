"""The emoji table that a model is trained with. The bundle stores it, because `emoji` releases change it."""

from functools import cache

import emoji

from erisk_edge.inference.normalization import EMOJI_MODIFIERS


@cache
def load_emoji_names(language: str = "es") -> dict[str, str]:
    names: dict[str, str] = {}
    for symbol in sorted(emoji.EMOJI_DATA, key=len):  # skin-tone variants get the base emoji's name
        name = emoji.demojize(symbol, delimiters=("", ""), language=language)
        names.setdefault(symbol.translate(EMOJI_MODIFIERS), name.replace("_", " "))
    names.pop("", None)
    return names


@cache
def load_teacher_emoji_names() -> dict[str, str]:
    """Also name each skin-tone variant, as the `tweet_emoji` step requires. The other steps ignore those entries."""
    names = {symbol: emoji.demojize(symbol, delimiters=("", ""), language="es") for symbol in emoji.EMOJI_DATA}
    return load_emoji_names() | {symbol: name.replace("_", " ") for symbol, name in names.items()}
