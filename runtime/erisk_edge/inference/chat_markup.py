"""Normalizer steps for chat formatting, and the step that bounds a message's token count.

Stored bundles depend on their exact behavior, like that of every normalizer step.
"""

import re

# ">>> " quotes the rest of the message in Discord.
_QUOTE = re.compile(r"^[ \t]{0,8}(?:>>> (?s:.*)|>{1,2} .*)", re.MULTILINE)
_MARKUP_CHARACTER = re.compile(r"[|~`*_<:\[]")
_EMOTE_OR_TAG = re.compile(
    r"<a?:\w{1,32}:\d{1,24}>|<[@#][!&]?\d{1,24}>|:(?<!\w:)[A-Za-z][\w+-]{1,40}+:|[<\[]/?(?:tg-)?spoiler[>\]]|</?[biusp]>"
)
# A single "*" inside a word may stand for a letter, so it stays for the spelling step.
_DELIMITER = re.compile(r"\|{2,}|[~`]+|\*{2,}|_{2,}|\*(?:(?<!\w\*)|(?!\w))|>!|!<")
_EMPHASIS_UNDERSCORE = re.compile(r"_(?:(?<!\w_)|(?!\w))")

_BEYOND_LATIN = re.compile("[^\0-\u036f]")
# Compiled on first use: wide ranges take milliseconds.
_NON_LATIN = "[\u0370-\u1dff\u1f00-\u1fff\u2c00-\ufe0e\ufe10-\ufefe\uff00-\U0001efff\U0001fb00-\U0010ffff]+"
_TEXT = r"A-Za-z\sáéíóúüñàèòïçãõâêôÁÉÍÓÚÜÑÀÈÒÏÇÃÕÂÊÔ" + "\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufe0f\ufeff"
_EMOJI = "\u2100-\u2bff\U0001f000-\U0001faff"
_SYMBOL, _SYMBOL_RUN = re.compile(f"[^{_TEXT}{_EMOJI}]"), re.compile(f"[^{_TEXT}{_EMOJI}]+")
_PICTOGRAPH, _PICTOGRAPH_RUN = re.compile(f"[{_EMOJI}]"), re.compile(f"[{_EMOJI}]+")


def drop_quotes(text: str) -> str:
    """Remove quoted lines, which are not the writer's own words."""
    return _QUOTE.sub(" ", text) if "> " in text else text


def drop_markup(text: str) -> str:
    """Remove emotes, platform mentions and formatting delimiters, including those inside a word."""
    if not _MARKUP_CHARACTER.search(text):
        return text
    return _EMPHASIS_UNDERSCORE.sub(" ", _DELIMITER.sub("", _EMOTE_OR_TAG.sub(" ", text)))


def _limit_matches(text: str, character: re.Pattern[str], run: re.Pattern[str], limit: int) -> str:
    parts = character.split(text, limit)
    return text if len(parts) <= limit else text[: len(text) - len(parts[-1])] + run.sub(" ", parts[-1])


def limit_symbols(text: str) -> str:
    """Drop non-Latin scripts, and emoji and symbols beyond a budget. Every Latin word is kept.

    One such character can expand to dozens of tokens, so without a budget a message's cost has no useful bound.
    """
    length = len(text)
    if not text.isascii() and _BEYOND_LATIN.search(text):
        text = _limit_matches(re.sub(_NON_LATIN, " ", text), _PICTOGRAPH, _PICTOGRAPH_RUN, 4 + length // 64)
    return _limit_matches(text, _SYMBOL, _SYMBOL_RUN, 16 + length // 10)
