"""Text normalization, as named steps that a bundle lists in its manifest.

Stored bundles depend on what each step does: to change a behaviour, add a step with a new name.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ..errors import InputError
from .chat_markup import drop_markup, drop_quotes, limit_symbols
from .spelling import SpellingRestorer, SpellingTables
from .tweet_steps import TWEET_STEPS, name_tweet_emoji

_SURROGATE_OR_ACCENT = re.compile("[\ud800-\udfff\u0300-\u036f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LOOSE_ACCENT = re.compile("[A-Za-z][\u0300-\u036f]")
# A handle starts a word, so "cansad@" is none; a link needs its scheme or "www.", so "ya no.no quiero" is none.
_HANDLE = re.compile(r"@(?<![\w@]@)[A-Za-z0-9_]+")
_LINK = re.compile(r"(?:https?://|www\.)\S+")
_HASHTAG = re.compile(r"#(\w+)")
_WORD_BREAK = re.compile(r"(?<=[a-záéíóúñ])(?=[A-ZÁÉÍÓÚÑ])|_")
_RUN = re.compile(r"(\D)\1\1+")
_VOWEL_RUN = re.compile(r"([aeiouáéíóú])\1{2,}", re.IGNORECASE)
_LAUGH = re.compile(r"\b(?=[aeisk]*+j[aeisk]*+j)(?:[jask]{4,}+|[je]{4,}+|[ji]{4,}+)\b", re.IGNORECASE)
# A guard matches wherever its pattern can. It starts with a character set, which `re` scans for many times faster.
_LAUGH_GUARD = re.compile(r"[jJ](?i:[aeisk]*+j)")
_EMOTICON_GUARD = re.compile(r"[:;=<_xX](?:(?<![xX])|[dD])")
_EMOJI_GUARD = re.compile("[^\0-\xff]")
_EMOJI_RUN = "[\u200d\u203c-\U0001faff\U000e0020-\U000e007f]+"  # compiled on first use: wide ranges take milliseconds
_MAX_EMOJI_LENGTH = 8
EMOJI_MODIFIERS = dict.fromkeys([0xFE0E, 0xFE0F, *range(0x1F3FB, 0x1F400)])

EMOTICONS = {
    ":)": "cara sonriente",
    ":-)": "cara sonriente",
    "=)": "cara sonriente",
    ":(": "cara triste",
    ":-(": "cara triste",
    "=(": "cara triste",
    ":c": "cara triste",
    ":'(": "cara llorando",
    "T_T": "cara llorando",
    ":D": "cara riendo",
    "xD": "cara riendo",
    ";)": "cara guiñando",
    ":P": "cara sacando la lengua",
    ":O": "cara sorprendida",
    ":/": "cara confundida",
    ":|": "cara neutral",
    "<3": "corazón",
    "</3": "corazón roto",
}
_EMOTICON_WORDS = {face.lower(): f" {words} " for face, words in EMOTICONS.items()}
_EMOTICON = re.compile(
    "(?:(?=[:;=<])|(?<!\\w))(" + "|".join(map(re.escape, EMOTICONS)) + r")[()]*+(?![\w/])", re.IGNORECASE | re.ASCII
)


class _FoldingTable(dict[int, str]):
    """A `str.translate` table, filled on demand. Unlike whole-string NFKD, it is linear on runs of combining marks."""

    def __missing__(self, code: int) -> str:
        folded = "".join(map(self._fold_character, unicodedata.normalize("NFKD", chr(code)).lower()))
        if code < 0x3000:  # keeps the table small
            self[code] = folded
        return folded

    @staticmethod
    def _fold_character(char: str) -> str:
        category = unicodedata.category(char)
        if category in ("Mn", "Me", "Cf"):
            return ""
        if category[0] in "CZ":
            return " "
        return char


_FOLDING = _FoldingTable()
# The other characters fold to one Latin-1 character each, and bytes.translate is several times faster.
_IRREGULAR_FOLDING = re.compile(r"[^\0-\xac\xae-\xb4\xb6-\xbb\xbf-\xff]")
_LATIN_1_FOLDING = bytes(code if _IRREGULAR_FOLDING.match(chr(code)) else ord(_FOLDING[code]) for code in range(256))
_PUNCTUATION = re.compile(r"[^\w\s@]")


def fold_text(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text.lower()
    if _IRREGULAR_FOLDING.search(text):
        return text.translate(_FOLDING)
    return text.encode("latin-1").translate(_LATIN_1_FOLDING).decode("latin-1")


def _drop_links(text: str) -> str:
    if "://" in text or "www." in text:
        text = _LINK.sub(" ", text)
    return _HANDLE.sub(" ", text) if "@" in text else text


def _split_hashtags(text: str, prefix: str = " ") -> str:
    return _HASHTAG.sub(lambda tag: prefix + _WORD_BREAK.sub(" ", tag[1]), text) if "#" in text else text


def _replace_emoticons(text: str) -> str:
    return _EMOTICON.sub(lambda face: _EMOTICON_WORDS[face[1].lower()], text) if _EMOTICON_GUARD.search(text) else text


def _shorten_runs(text: str) -> str:
    # XOR with its own shift gives two zero bytes for three equal characters, in a fraction of _RUN's time.
    number = int.from_bytes(encoded := text.encode("latin-1", "replace"))
    has_run = b"\0\0" in (number ^ number >> 8).to_bytes(len(encoded))
    return _RUN.sub(lambda run: run[1] * 2, text) if has_run else text


def _shorten_laughter(text: str) -> str:
    return _LAUGH.sub("jaja", text) if _LAUGH_GUARD.search(text) else text


def _replace_emoji(table: Mapping[str, str], template: str, text: str) -> str:
    def replace_run(match: re.Match[str]) -> str:
        run, index, parts = match[0].translate(EMOJI_MODIFIERS), 0, []
        while index < len(run):
            length = min(_MAX_EMOJI_LENGTH, len(run) - index)
            while (symbol := run[index : index + length]) not in table and length > 1:
                length -= 1
            parts.append(template.format(table[symbol]) if symbol in table else symbol)
            index += length
        return "".join(parts)

    return text if text.isascii() or not _EMOJI_GUARD.search(text) else re.sub(_EMOJI_RUN, replace_run, text)


def _insert_tweet_markers(text: str) -> str:
    text = _HANDLE.sub("@usuario", _LINK.sub("url", text))
    return _RUN.sub(r"\1\1\1", _split_hashtags(text, " hashtag "))


_STEPS: dict[str, Callable[[str], str]] = {
    "quotes": drop_quotes,
    "markup": drop_markup,
    "symbol_limit": limit_symbols,
    "links": _drop_links,
    "hashtags": _split_hashtags,
    "emoticons": _replace_emoticons,
    "no_emoji": partial(re.sub, f"(?:{_EMOJI_RUN}|\ufe0f)+", " "),
    "fold": fold_text,
    "lower": str.lower,
    "runs": _shorten_runs,
    "vowels": partial(_VOWEL_RUN.sub, r"\1"),
    "laughter": _shorten_laughter,
    "punctuation": partial(_PUNCTUATION.sub, lambda mark: f" {mark[0]} "),
    "tweet_marks": _insert_tweet_markers,
    "mentalriskes_o": lambda text: text.replace(" @", "o"),
    **TWEET_STEPS,
}
_EMOJI_TEMPLATES = {"emoji": " {} ", "emoji_marks": " emoji {} emoji "}


class Normalizer:
    """Applies `steps` in order. It always drops broken Unicode, composes accents and collapses white space."""

    def __init__(self, steps: Sequence[str], emoji: Mapping[str, str], spelling: SpellingTables | None = None) -> None:
        known = _STEPS | {name: partial(_replace_emoji, emoji, template) for name, template in _EMOJI_TEMPLATES.items()}
        restorer = SpellingRestorer(spelling or SpellingTables(), fold_text)
        known |= {"lookalikes": restorer.replace_lookalikes, "spelling": restorer.restore_words}
        known["tweet_emoji"] = partial(name_tweet_emoji, emoji)
        if unknown := [step for step in steps if step not in known]:
            raise InputError(f"unknown normalizer step {unknown[0]!r}; the steps are {', '.join(known)}")
        self._steps = [known[step] for step in steps]

    def __call__(self, text: str) -> str:
        if not text.isascii() and _SURROGATE_OR_ACCENT.search(text):
            text = _LOOSE_ACCENT.sub(lambda pair: unicodedata.normalize("NFC", pair[0]), _SURROGATE.sub(" ", text))
        for step in self._steps:
            text = step(text)
        return " ".join(text.split())
