"""The fast paths of inference give the results of the general ones."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from erisk_edge.inference import normalization, spelling
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.sessions import Encoder, RecurrentScorer

TEXTS = ["", "hola", "qué tal", "no puedo más 😭", "мир", *("hoy fuimos al parque. " * count for count in range(1, 20))]


@pytest.fixture(scope="module")
def bundle():
    return Bundle.from_directory()


def test_bound_buffers_give_each_thread_the_results_of_a_batch(bundle):
    encoder, step = Encoder(bundle), RecurrentScorer(bundle)
    features, states = encoder(TEXTS), np.random.default_rng(0).random((len(TEXTS), step.state_size), np.float32)

    def score_row(index):
        row = encoder([TEXTS[index]])
        return row, *step(row, states[index : index + 1])

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(score_row, list(range(len(TEXTS))) * 10))
    for rows, expected in zip(zip(*results, strict=True), (features, *step(features, states)), strict=True):
        np.testing.assert_allclose(np.vstack(rows), np.tile(expected, (10, 1)), atol=1e-4)


def test_the_buffers_keep_no_token_ids(bundle):
    encoder = Encoder(bundle)
    encoder(["un secreto"])
    assert [buffer.any() for buffer, _ in encoder._bindings.values()] == [False]


def test_clearing_the_tokenizers_cache_keeps_its_ids(bundle):
    tokenizer = Encoder(bundle).tokenizer
    expected = tokenizer("un secreto inconfesable")
    tokenizer.clear_cache()
    assert tokenizer("un secreto inconfesable") == expected
    assert "que" in tokenizer.list_words(1000)


def test_the_normalizers_guards_skip_no_match():
    rng, alphabet = (
        random.Random(0),
        [*"aejJkKxXdDT_ .-*·,:;=<3()\n\0ñÁßÿµ½\xad\xa0ſİ😭", " a", "ja", *normalization.EMOTICONS],
    )
    guards = [
        (normalization._LAUGH_GUARD, normalization._LAUGH),
        (normalization._EMOTICON_GUARD, normalization._EMOTICON),
        (spelling._SEPARATED_LETTERS_GUARD, spelling._SEPARATED_LETTERS),
    ]
    for _ in range(20_000):
        text = "".join(rng.choices(rng.sample(alphabet, 4), k=rng.randrange(10)))
        assert all(guard.search(text) for guard, pattern in guards if pattern.search(text)), text
        assert normalization._shorten_runs(text) == normalization._RUN.sub(r"\1\1", text)
        assert normalization.fold_text(text) == text.translate(normalization._FOLDING)
