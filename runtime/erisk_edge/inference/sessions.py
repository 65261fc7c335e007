"""Runs a bundle's graphs for the risks: text to features, and features plus state to scores plus state."""

from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any, Protocol

import msgspec
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ..errors import BundleError, InputError
from .bundle import NGRAMS, SPELLING, Bundle, EncoderConfig
from .chat_markup import limit_symbols
from .ngrams import NgramScorer, NgramTable
from .normalization import Normalizer
from .spelling import SpellingTables
from .tokenization import Tokenizer, encode_in_windows

Floats = NDArray[np.float32]
_MAX_UNLIMITED_LENGTH = 4096  # characters; a longer text gets the symbol limit with every bundle


class EncoderSource(Protocol):
    """A bundle, or only its encoder files during training."""

    @property
    def encoder_config(self) -> EncoderConfig: ...
    @property
    def files(self) -> Mapping[str, bytes]: ...
    @property
    def origin(self) -> str: ...


def open_session(graph: bytes | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every input shape
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, kept only to fall back to another provider
    return session


def open_bundle_session(bundle: EncoderSource, name: str, output_widths: list[int]) -> onnxruntime.InferenceSession:
    try:
        session = open_session(bundle.files[name])
    except Exception as error:  # onnxruntime's errors share no base class
        raise BundleError(f"{bundle.origin}: onnxruntime can't load {name}: {error}") from None
    if [output.shape[-1] for output in session.get_outputs()[: len(output_widths)]] != output_widths:
        raise BundleError(f"{bundle.origin} is damaged: {name} does not have the shapes that its manifest declares")
    return session


def _bind_buffers(
    session: onnxruntime.InferenceSession, inputs: Mapping[str, NDArray[Any]], outputs: Mapping[str, NDArray[Any]]
) -> onnxruntime.IOBinding:
    """Bind arrays that the caller keeps alive. For one row, converting arguments costs as much as several operators."""
    binding = session.io_binding()
    for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
    return binding


class Encoder:
    def __init__(self, bundle: EncoderSource) -> None:
        self._config = config = bundle.encoder_config
        try:
            spelling = msgspec.json.decode(bundle.files.get(SPELLING, b"{}"), type=SpellingTables)
            self.normalize = Normalizer(config.steps, msgspec.json.decode(bundle.files["emoji.json"]), spelling)
        except (InputError, msgspec.DecodeError) as error:
            raise BundleError(f"{bundle.origin} is damaged, or needs a newer erisk-edge: {error}") from None
        self.tokenizer = Tokenizer(bundle.files["tokenizer.json"])
        self._session = open_bundle_session(bundle, "encoder.onnx", [config.feature_size])
        self.has_token_vectors = len(self._session.get_outputs()) > 1
        self._lock, self._features = Lock(), np.empty((1, config.feature_size), np.float32)
        self._bindings: dict[int, tuple[NDArray[np.int64], onnxruntime.IOBinding]] = {}  # by window length

    def tokenize_text(self, text: str) -> list[int]:
        if len(text) > _MAX_UNLIMITED_LENGTH and "symbol_limit" not in self._config.steps:
            text = limit_symbols(text)
        return self.tokenizer(self.normalize(text))

    def compute_token_vectors(self, ids: list[int]) -> NDArray[np.uint8]:
        """Return the student's last layer before pooling."""
        prefix = self._config.windows.prefix
        return self._session.run(["tokens"], {"ids": np.array([prefix + ids], np.int64)})[0][0, len(prefix) :]

    def __call__(self, texts: Sequence[str]) -> Floats:
        config = self._config
        messages = [config.windows.split_windows(self.tokenize_text(text)) for text in texts]
        if len(messages) == 1 and len(messages[0]) == 1 and self._lock.acquire(blocking=False):
            try:
                return self._encode_window(messages[0][0])
            finally:
                self._lock.release()
        return encode_in_windows(messages, self._encode_ids, config.feature_size, config.max_pooled_count)

    def _encode_window(self, ids: list[int]) -> Floats:
        if len(ids) not in self._bindings:
            buffer = np.empty((1, len(ids)), np.int64)
            self._bindings[len(ids)] = (
                buffer,
                _bind_buffers(self._session, {"ids": buffer}, {"features": self._features}),
            )
        buffer, binding = self._bindings[len(ids)]
        buffer[0] = ids
        self._session.run_with_iobinding(binding)
        buffer.fill(0)  # the ids would spell out the message
        return self._features.copy()

    def _encode_ids(self, ids: NDArray[np.int64]) -> Floats:
        return self._session.run(["features"], {"ids": ids})[0]


class RecurrentScorer:
    """Runs the step graph. `Manifest.score_count` describes the columns of its scores."""

    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        self.state_size = manifest.state_size
        widths = [manifest.score_count, manifest.state_size]
        self._session = open_bundle_session(bundle, "step.onnx", widths)
        self._ngrams = NgramScorer(bundle.decode_json_file(NGRAMS, NgramTable)) if NGRAMS in bundle.files else None
        ngram_size = self._ngrams.feature_size if self._ngrams else 0
        sizes = manifest.encoder_config.feature_size + ngram_size, manifest.state_size, *widths
        self._lock, self._buffers = Lock(), [np.empty((1, size), np.float32) for size in sizes]
        features, state, scores, next_state = self._buffers
        outputs = {"scores": scores, "next_state": next_state}
        self._binding = _bind_buffers(self._session, {"features": features, "state": state}, outputs)

    def append_ngram_features(self, texts: Sequence[str], features: Floats) -> Floats:
        """Return the step graph's input, from the encoder's `features` of `texts`."""
        return features if self._ngrams is None else np.hstack([features, self._ngrams(texts)])

    def __call__(self, features: Floats, state: Floats) -> list[Floats]:
        feature_buffer, state_buffer, scores, next_state = self._buffers
        if features.shape != feature_buffer.shape or state.shape != state_buffer.shape:
            return self._session.run(["scores", "next_state"], {"features": features, "state": state})
        with self._lock:
            feature_buffer[...], state_buffer[...] = features, state
            self._session.run_with_iobinding(self._binding)
            return [scores.copy(), next_state.copy()]

    def score_sequence(self, features: Floats) -> Floats:
        """Return one subject's scores after each row of `features`, from the initial state."""
        state, rows = np.zeros((1, self.state_size), np.float32), []
        for index in range(len(features)):
            scores, state = self(features[index : index + 1], state)
            rows.append(scores[0])
        return np.array(rows)
