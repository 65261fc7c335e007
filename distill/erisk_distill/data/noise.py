"""Label-preserving text noise, and parallel tokenization of its output."""

import random
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from erisk_edge.inference.tokenization import load_tokenizer

_STRIP_ACCENTS = str.maketrans("áéíóúüÁÉÍÓÚ", "aeiouuAEIOU")
_NON_WORD = re.compile(r"[^\w\s]+")
_ABBREVIATIONS = {
    "que": ("q", "k", "ke"),
    "porque": ("xq", "pq", "porq"),
    "por": ("x",),
    "para": ("pa",),
    "también": ("tmb", "tb"),
    "de": ("d",),
    "estoy": ("toy", "stoy"),
    "quiero": ("kiero", "qiero"),
    "nada": ("na",),
    "todo": ("to",),
    "ya": ("lla",),
}
_MISSPELLINGS = (("v", "b"), ("b", "v"), ("h", ""), ("ci", "si"), ("ce", "se"), ("z", "s"), ("ll", "y"), ("qu", "k"))
_LEET = str.maketrans("aeios", "43105")
_SUFFIXES = (
    ".",
    "...",
    "!",
    "!!",
    " :(",
    " :)",
    " :/",
    " 😭",
    " 😔",
    " 🙃",
    " 💔",
    " 🥲",
    " ❤️",
    " 🙏",
    " ✨",
    " 😅",
    " 👍",
)


def randomize_style(text: str, rng: random.Random) -> str:
    """Randomize case, accents and punctuation, so that none of them identifies a data source."""
    if rng.random() < 0.4:
        text = _NON_WORD.sub(" ", text).strip() or text
    if rng.random() < 0.25:
        text = text.translate(_STRIP_ACCENTS)
    if rng.random() < 0.2:
        text += rng.choice(_SUFFIXES)
    style = rng.random()
    return text.lower() if style < 0.4 else text[:1].upper() + text[1:] if style < 0.7 else text


def _misspell_word(word: str, rng: random.Random) -> str:
    index = rng.randrange(1, len(word) - 1)
    dropped, doubled = word[:index] + word[index + 1 :], word[: index + 1] + word[index:]
    swapped = word[:index] + word[index + 1] + word[index] + word[index + 2 :]
    misspelled = [word.replace(correct, wrong, 1) for correct, wrong in _MISSPELLINGS if correct in word]
    disguised = (
        word.translate(_LEET),
        " ".join(word),
        f"{word[:index]}*{word[index + 1 :]}",
        f"{word[:index]} {word[index:]}",
    )
    return rng.choice([dropped, doubled, swapped, word + word[-1] * 2, rng.choice(disguised), *misspelled])


def add_typos(text: str, rng: random.Random, rate: float = 0.08) -> str:
    """Add abbreviations, misspellings, disguised words and missing spaces."""
    words = text.split(" ")
    for index, word in enumerate(words):
        if word in _ABBREVIATIONS and rng.random() < 3 * rate:
            words[index] = rng.choice(_ABBREVIATIONS[word])
        elif len(word) > 3 and rng.random() < rate:
            words[index] = _misspell_word(word, rng)
    if rng.random() < rate:
        start = rng.randrange(len(words))
        stop = start + rng.randint(2, 4)
        words[start:stop] = [rng.choice(["#", ""]) + "".join(words[start:stop]).lower()]
    return " ".join(words)


def tokenize_variants(
    variants: Sequence[tuple[str, int]], normalize: Callable[[str], str], tokenizer: str, length: int, seed: int
) -> NDArray[np.int32]:
    """Return `length` token ids, padded with -1, for each text and variant number. Variant 0 has no noise."""
    tokenize, rng, rows = load_tokenizer(tokenizer), random.Random(seed), np.full((len(variants), length), -1, np.int32)
    for row, (text, variant) in zip(rows, variants, strict=True):
        noisy = randomize_style(text, rng) if variant else text
        ids = tokenize(normalize(add_typos(noisy, rng) if variant and variant % 2 == 0 else noisy))[:length]
        row[: len(ids)] = ids
    return rows
