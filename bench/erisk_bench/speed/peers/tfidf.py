"""scikit-learn's TF-IDF, with its argument checks turned off."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.feature_extraction.text import TfidfVectorizer

_NGRAMS: dict[str, Any] = {
    "words": {"ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
_FILE = "tfidf.json"


def _create_vectorizer(unit: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(strip_accents="unicode", sublinear_tf=True, dtype=np.float32, **_NGRAMS[unit], **options)


def build_files(source: str, directory: Path, texts: Sequence[str]) -> None:
    fitted = _create_vectorizer(source, min_df=2).fit(texts)
    (directory / _FILE).write_text(json.dumps([source, fitted.get_feature_names_out().tolist(), fitted.idf_.tolist()]))


class Features:
    def __init__(self, directory: Path) -> None:
        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        unit, vocabulary, weights = json.loads((directory / _FILE).read_text())
        self._tfidf = _create_vectorizer(unit, vocabulary=vocabulary)
        self._tfidf.idf_ = np.array(weights, np.float32)

    def __call__(self, texts: Sequence[str]) -> Any:
        return self._tfidf.transform(texts)
