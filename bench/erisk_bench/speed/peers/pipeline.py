"""The paper's pipeline in PyTorch: a frozen transformer, an LSTM step for disorders, a linear head for ideation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModel

from . import linear
from .batches import MeanPooled, save_tokenizer

_HIDDEN, _CLASSES = 128, 3


def _load_model(source: str | Path) -> Any:
    return AutoModel.from_pretrained(source, attn_implementation="sdpa", add_pooling_layer=False).eval()


def build_files(source: str, directory: Path, texts: Sequence[str]) -> None:
    save_tokenizer(source, directory)
    _load_model(source).save_pretrained(directory)


class Features(MeanPooled):
    def __init__(self, directory: Path) -> None:
        model = _load_model(directory)
        self.width = model.config.hidden_size

        @torch.inference_mode()
        def encode_tokens(ids: Any, mask: Any) -> Any:
            tokens = model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask)).last_hidden_state
            return tokens.float().numpy()

        super().__init__(directory, encode_tokens)


class Classifier(linear.Classifier):
    """The LSTM is untrained, since its corpus is not public. That doesn't change its cost."""

    def __init__(self, features: Features, directory: Path) -> None:
        super().__init__(features, directory)
        self._lstm, self._output = torch.nn.LSTMCell(features.width, _HIDDEN), torch.nn.Linear(_HIDDEN, _CLASSES)
        self._states: dict[int, Any] = {}

    def score_one(self, subject: int, text: str) -> object:
        return self.score_many([(subject, text)])

    @torch.inference_mode()
    def score_many(self, records: Sequence[tuple[int, str]]) -> object:
        vectors, disorders = self.features([text for _, text in records]), []
        for (subject, _), vector in zip(records, torch.from_numpy(vectors), strict=True):
            hidden, _ = self._states[subject] = self._lstm(vector, self._states.get(subject))
            disorders.append(self._output(hidden).softmax(dim=0).tolist())
        return disorders, self.predict_probabilities(vectors)

    def count_flops(self, texts: Sequence[str]) -> int:
        # The counter can't trace the CPU's fused attention.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            for text in texts:
                self.score_one(0, text)
        return counter.get_total_flops()
