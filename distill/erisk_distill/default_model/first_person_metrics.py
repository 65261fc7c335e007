"""The first-person filter against the Universal Dependencies treebanks of Spanish."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from erisk_edge.inference.voice.first_person import classify_verb_persons


def _parse_sentence(sentence: str) -> tuple[list[str], list[bool]]:
    """Return a CoNLL-U sentence's surface words ("vámonos" is one), and which are first-person verbs."""
    words: list[str] = []
    gold: list[bool] = []
    joined_until = 0
    for line in sentence.split("\n"):
        if not line[:1].isdigit():
            continue
        number, form, _, tag, _, features, *_ = line.split("\t")
        first = tag in ("VERB", "AUX") and "Person=1" in features.split("|")
        if "." in number:  # an elided word
            continue
        if "-" in number:
            joined_until = int(number.partition("-")[2])
        elif int(number) <= joined_until:
            gold[-1] |= first
            continue
        words.append(form)
        gold.append(first)
    return words, gold


def predict_first_person_flags(data: Path) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return gold and predicted flags for every word that the treebanks or the filter call a first-person verb."""
    with gzip.open(data / "eval-only-ud-es.conllu.gz", "rt", encoding="utf-8") as file:
        sentences = map(_parse_sentence, file.read().split("\n\n"))
    pairs = [
        (expected, bool(predicted))
        for words, gold in sentences
        for expected, predicted in zip(gold, classify_verb_persons(words), strict=True)
        if expected or predicted
    ]
    flags = np.array(pairs, dtype=bool).reshape(-1, 2)
    return flags[:, 0], flags[:, 1]
