"""Any Hugging Face encoder as a teacher: text to mean-pooled vectors, cached on disk."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from erisk_edge.errors import InputError
from erisk_edge.inference.normalization import Normalizer
from erisk_edge.inference.tokenization import Windows, encode_in_windows, load_tokenizer
from erisk_edge.inference.tweet_steps import PREPROCESS_TWEET_STEPS

from ..models.emoji_names import load_teacher_emoji_names
from ..training.devices import has_fast_bfloat16, select_device
from ..training.loop import compute_run_id

_TEXTS_PER_FILE = 8192


@dataclass(frozen=True)
class TeacherSpec:
    source: str
    steps: tuple[str, ...] = ("links", "hashtags")
    max_tokens: int = 512
    licence: str = "see its model page"


ALIASES = {
    "e5-base": TeacherSpec("intfloat/multilingual-e5-base", max_tokens=128, licence="MIT"),
    "e5-large": TeacherSpec("intfloat/multilingual-e5-large", max_tokens=128, licence="MIT"),
    "xlmr": TeacherSpec("FacebookAI/xlm-roberta-base", licence="MIT"),
    "robertuito": TeacherSpec(
        "pysentimiento/robertuito-sentiment-analysis",
        (*PREPROCESS_TWEET_STEPS, "lower"),
        128,
        "non-commercial use only, which carries over to this model",
    ),
    "beto": TeacherSpec("ignacio-ave/beto-sentiment-analysis-spanish", ("links", "hashtags", "emoji")),
    "mpnet": TeacherSpec(
        "sentence-transformers/paraphrase-multilingual-mpnet-base-v2", max_tokens=128, licence="Apache-2.0"
    ),
    "minilm": TeacherSpec(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", max_tokens=128, licence="Apache-2.0"
    ),
}


def resolve_teacher_spec(name: str) -> TeacherSpec:
    """`name` is an alias, a hub name, a directory, or `alias=directory` for a local copy of an alias's checkpoint."""
    alias, _, source = name.partition("=")
    spec = ALIASES.get(alias) or next((spec for spec in ALIASES.values() if spec.source == name), None)
    if spec is None:
        return TeacherSpec(name)
    return TeacherSpec(source or spec.source, spec.steps, spec.max_tokens, spec.licence)


class Teacher:
    def __init__(self, name: str, cache: Path) -> None:
        self.spec = spec = resolve_teacher_spec(name)
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        try:
            tokenizer = AutoTokenizer.from_pretrained(spec.source)
            self.model = AutoModel.from_pretrained(spec.source).eval()
        except (OSError, ValueError) as error:
            raise InputError(f"can't load the teacher {spec.source}: {error}") from error
        self.width: int = self.model.config.hidden_size
        self.normalize = Normalizer(spec.steps, load_teacher_emoji_names())
        self.tokenizer_json: str = tokenizer.backend_tokenizer.to_str()
        self._tokenizer = Tokenizer.from_str(self.tokenizer_json)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.tokenize = load_tokenizer(self.tokenizer_json)

        plain_ids, wrapped_ids = self.tokenize("a"), tokenizer("a")["input_ids"]
        start = wrapped_ids.index(plain_ids[0])
        prefix, suffix = wrapped_ids[:start], wrapped_ids[start + len(plain_ids) :]
        size = min(spec.max_tokens, tokenizer.model_max_length, self._count_positions()) - len(prefix) - len(suffix)
        self.windows = Windows(size, size // 8, prefix, suffix)

        self._cache = cache
        self.device = select_device()
        self.update_fingerprint()

    def _count_positions(self) -> int:
        # RoBERTa and its kin number positions from after the padding index.
        table = getattr(getattr(self.model, "embeddings", None), "position_embeddings", None)
        reserved = 0 if getattr(table, "padding_idx", None) is None else table.padding_idx + 1  # type: ignore[union-attr]
        return getattr(self.model.config, "max_position_embeddings", self.spec.max_tokens) - reserved

    def update_fingerprint(self) -> None:
        """Hash the weights into the cache key, so that a retrained model never reads stale vectors."""
        digest = hashlib.sha256(repr(self.windows).encode())
        for name, weight in self.model.named_parameters():
            if not name.startswith("pooler."):  # unused, and random when the checkpoint lacks it
                sample = weight.detach().flatten()[:: max(1, weight.numel() // 4096)]
                digest.update(sample.float().cpu().numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:16]

    def split_windows(self, text: str) -> list[list[int]]:
        return self.windows.split_windows(self.tokenize(self.normalize(text)))

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float16]:
        """Return a vector for each text. The cache holds vectors only, so an interrupted run resumes."""
        self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        vectors = np.empty((len(texts), self.width), np.float16)
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        with tqdm(total=len(texts), desc="teacher", unit="text", delay=2, mininterval=2) as progress:
            for indices in map(list, batched(order, _TEXTS_PER_FILE, strict=False)):
                chunk = [self.normalize(texts[index]) for index in indices]
                path = self._cache / f"teacher-{compute_run_id(self.fingerprint, chunk)}.npy"
                if not path.exists():
                    encodings = self._tokenizer.encode_batch_fast(chunk, add_special_tokens=False)
                    messages = [self.windows.split_windows(encoding.ids) for encoding in encodings]
                    max_tokens = 2048 if self.device.type == "cpu" else 65536
                    pooled = encode_in_windows(messages, self._pool_tokens, self.width, max_tokens=max_tokens)
                    np.save(partial := path.with_suffix(".partial.npy"), pooled.astype(np.float16))
                    partial.replace(path)
                vectors[indices] = np.load(path)
                progress.update(len(indices))
        return vectors

    @torch.inference_mode()
    def _pool_tokens(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        dtype = torch.bfloat16 if has_fast_bfloat16(self.device) else torch.float32
        if (self.model.dtype, self.model.device.type) != (dtype, self.device.type):
            with torch.inference_mode(False):
                self.model.to(self.device, dtype)
        tokens = self.model(input_ids=torch.from_numpy(ids).to(self.device)).last_hidden_state
        return tokens.float().mean(dim=1).cpu().numpy()
