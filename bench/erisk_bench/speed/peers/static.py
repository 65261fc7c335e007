"""The cheapest peer: the mean of static token vectors, each a transformer's encoding of that token alone."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from erisk_edge.inference.tokenization import load_tokenizer


def build_files(source: str, directory: Path, texts: Sequence[str]) -> None:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    from . import pipeline

    tokenizer, alphabet = Tokenizer(models.BPE()), sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    trainer = trainers.BpeTrainer(vocab_size=16_000, min_frequency=3, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(map(str.lower, texts), trainer)
    tokenizer.save(str(directory / "tokenizer.json"))
    tokenizer.decoder = decoders.ByteLevel()
    tokens = [tokenizer.decode([token]).strip() for token in range(tokenizer.get_vocab_size())]
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        pipeline.build_files(source, Path(scratch), texts)
        np.save(directory / "vectors.npy", pipeline.Features(Path(scratch))(tokens))


class Features:
    def __init__(self, directory: Path) -> None:
        self._tokenize = load_tokenizer((directory / "tokenizer.json").read_text("utf-8"))
        self._table = np.load(directory / "vectors.npy")

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = (self._tokenize(text.lower()) for text in texts)
        return np.array([self._table.take(ids, axis=0).sum(axis=0) / max(len(ids), 1) for ids in rows])
