"""How a teacher is fine-tuned. Recipes read this without importing transformers."""

import msgspec

from ..training.loop import Schedule


class FineTuning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Only the top `layers` are trained; 0 trains every weight. Dropout is off by default: it is slow on a CPU."""

    layers: int = 8
    epochs: int = 2
    rate: float = 7e-5
    head_rate: float = 2e-3
    weight_decay: float = 0.01
    schedule: Schedule = Schedule()
    dropout: bool = False
    batch: int = 32
    max_tokens: int = 64
