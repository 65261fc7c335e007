"""The systems that erisk-edge is compared with.

Each kind is a module with a class `Features`, from texts to a matrix, and a function `build_files`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

_LARGE = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"  # the shape of RoBERTuito and BETO
_SMALL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Peer(NamedTuple):
    """`source` is a Hugging Face encoder, or the n-gram unit for TF-IDF."""

    label: str
    kind: str
    source: str

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__name__}.{self.kind}")

    @property
    def is_transformer(self) -> bool:
        return self.kind in ("pipeline", "quantized")


PEERS = {
    "paper": Peer("Paper's pipeline, PyTorch", "pipeline", _LARGE),
    "paper-int8": Peer("Paper's encoder, ONNX int8", "quantized", _LARGE),
    "minilm-int8": Peer("MiniLM, ONNX int8", "quantized", _SMALL),
    "tfidf-characters": Peer("TF-IDF, characters", "tfidf", "characters"),
    "tfidf-words": Peer("TF-IDF, words", "tfidf", "words"),
    "static": Peer("Static token vectors", "static", _SMALL),
}
