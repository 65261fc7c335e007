"""A BIO tagger on a large encoder. It tags whole segments, so a mention can't lose its first subword."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from erisk_edge.inference.mentions.segments import LINK

from ..teachers.fine_tuning import TunedTeacher
from ..training.loop import compute_run_id
from .examples import Example

_MAX_SEGMENT_TOKENS = 8  # tokens
_PLACEHOLDERS = {LINK: "http", "\n": "|"}


class _Row(NamedTuple):
    example: int
    offset: int
    ids: list[int]
    starts: list[int]  # each segment's offset in `ids`


class TaggerTeacher(TunedTeacher):
    def _iter_rows(self, examples: Sequence[Example]) -> Iterator[_Row]:
        windows = self.teacher.windows
        max_tokens = min(windows.size, self._settings.max_tokens)
        tokenize_word = cache(
            lambda word: self.teacher.tokenize(word)[:_MAX_SEGMENT_TOKENS] or self.teacher.tokenize("?")
        )
        for index, example in enumerate(examples):
            first, ids, starts = 0, list[int](), list[int]()
            for segment in example.segments:
                surface = example.text[segment.start : segment.end]
                segment_ids = tokenize_word(
                    _PLACEHOLDERS.get(segment.key)
                    or (surface.capitalize() if len(surface) > 5 and surface.isupper() else surface)
                )
                if len(ids) + len(segment_ids) > max_tokens:
                    yield _Row(index, first, windows.prefix + ids + windows.suffix, starts)
                    first, ids, starts = first + len(starts), [], []
                starts.append(len(windows.prefix) + len(ids))
                ids += segment_ids
            if starts:
                yield _Row(index, first, windows.prefix + ids + windows.suffix, starts)

    def fit(self, examples: Sequence[Example]) -> None:
        rows = list(self._iter_rows(examples))
        targets = [examples[row.example].probabilities[row.offset :][: len(row.starts)] for row in rows]

        def compute_loss(positions: list[int], logits: Tensor, _: Tensor) -> Tensor:
            predicted = torch.cat([scores[rows[index].starts] for scores, index in zip(logits, positions, strict=True)])
            return cross_entropy(
                predicted, torch.from_numpy(np.concatenate([targets[index] for index in positions])).to(predicted)
            )

        self._fit(
            lambda _: [row.ids for row in rows], compute_loss, compute_run_id(rows, np.concatenate(targets).tobytes())
        )

    @torch.no_grad()
    def predict(self, examples: Sequence[Example]) -> list[Example]:
        """Return `examples` with the teacher's tag probabilities."""
        rows = sorted(self._iter_rows(examples), key=lambda row: len(row.ids))
        bounds = np.cumsum([0, *(len(example.segments) for example in examples)])
        cache_path = self._cache / f"tags-{compute_run_id(self.teacher.fingerprint, rows)}.npy"
        if not cache_path.exists():
            predictions: NDArray[np.float32] = np.zeros((bounds[-1], 3), np.float32)
            for start in tqdm(range(0, len(rows), 32), desc="tagger teacher", unit="batch", mininterval=2):
                batch = rows[start : start + 32]
                for row, logits in zip(batch, self.compute_token_logits([row.ids for row in batch])[0], strict=True):
                    first = bounds[row.example] + row.offset
                    predictions[first : first + len(row.starts)] = logits[row.starts].softmax(dim=1).cpu().numpy()
            np.save(partial := cache_path.with_name("partial-" + cache_path.name), predictions)
            partial.replace(cache_path)
        parts = np.split(np.load(cache_path), bounds[1:-1])
        return [example._replace(probabilities=part) for example, part in zip(examples, parts, strict=False)]
