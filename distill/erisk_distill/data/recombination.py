"""Generates unlabelled texts by recombining others. They lie near the decision boundary; a teacher scores them."""

import random
from collections import defaultdict
from collections.abc import Sequence

_MAX_SIDE_WORDS = 16
_MAX_FRAGMENTS = 4


class Recombiner:
    """`donors` supply the words that are spliced into a text."""

    def __init__(self, donors: Sequence[str], rng: random.Random) -> None:
        self._rng, self._donors = rng, [words for text in donors if (words := text.split())]
        self._occurrences: dict[str, list[tuple[list[str], int]]] = defaultdict(list)
        for words in self._donors:
            for index, word in enumerate(words):
                self._occurrences[word.lower()].append((words, index))

    def _find_occurrence(self, words: list[str], index: int) -> tuple[list[str], int]:
        return self._rng.choice(self._occurrences.get(words[index].lower()) or [(words, index)])

    def _cross_at_shared_word(self, words: list[str], index: int) -> list[str]:
        donor, pivot = self._find_occurrence(words, index)
        if self._rng.random() < 0.5:
            return words[:index] + donor[pivot:][:_MAX_SIDE_WORDS]
        return donor[:pivot][-_MAX_SIDE_WORDS:] + words[index:]

    def _replace_neighbor(self, words: list[str], index: int) -> list[str]:
        """Replace the words beside `words[index]` with those that stand beside it in a donor."""
        (donor, pivot), count = self._find_occurrence(words, index), self._rng.choice([1, 1, 2])
        if self._rng.random() < 0.6:
            return words[: index + 1] + donor[pivot + 1 :][:count] + words[index + 1 + count :]
        return words[: max(0, index - count)] + donor[:pivot][-count:] + words[index:]

    def _crop_words(self, words: list[str], index: int) -> list[str]:
        return self._rng.choice([words[: index + 1], words[index:], words[:index] + words[index + 1 :]])

    def _insert_into_donor(self, words: list[str], index: int) -> list[str]:
        donor = self._rng.choice(self._donors)
        position = self._rng.choice([0, len(donor), self._rng.randrange(len(donor))])
        span = self._rng.choice([words, words[max(0, index - 3) : index + 3]])
        return donor[:position][-_MAX_SIDE_WORDS:] + span + donor[position:][:_MAX_SIDE_WORDS]

    def generate_texts(self, sources: Sequence[str], count: int) -> list[str]:
        operations = [self._cross_at_shared_word, self._replace_neighbor, self._crop_words, self._insert_into_donor]
        samples = zip(
            self._rng.choices(sources, k=count), self._rng.choices(operations, [4, 3, 1, 2], k=count), strict=True
        )
        texts = (
            operate(words, self._rng.randrange(len(words))) for text, operate in samples if (words := text.split())
        )
        return [" ".join(words) for words in texts if words]


def split_into_burst(text: str, rng: random.Random) -> list[str]:
    """Split `text` at random word boundaries, as if it were typed as several messages."""
    words = text.split()
    count = min(len(words) - 1, rng.choice([1, 1, 2, 2, _MAX_FRAGMENTS - 1]))
    if count < 1:
        return [text]
    cuts = sorted(rng.sample(range(1, len(words)), count))
    return [" ".join(words[start:stop]) for start, stop in zip([0, *cuts], [*cuts, len(words)], strict=True)]


def join_sentences(texts: Sequence[str], rng: random.Random) -> str:
    return rng.choice([". ", ". ", ", ", " "]).join(rng.sample(texts, len(texts)))
