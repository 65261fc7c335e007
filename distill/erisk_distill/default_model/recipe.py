"""The schema of `recipes/shipped.toml`, which documents each key."""

import msgspec

from ..distillation import Distillation
from ..mentions.training import MentionsRecipe
from ..teachers.settings import FineTuning


class TextSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first `rows` (default: all) of a public set's training part. `chat` text is also recombined."""

    name: str
    rows: int | None = None
    repeats: float = 1.0
    chat: bool = False


class DefaultRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    teacher: str
    text: list[TextSource]
    labelled_repeats: float
    recombinations: int
    recombination_repeats: float
    bursts: int
    paragraphs: int
    suicide_blend: dict[str, float]
    head_steps: int
    alert_budgets: dict[str, float]
    neighbor_budget: float
    weak_sign_budget: float
    fine_tuning: FineTuning
    student: Distillation
    voice_regularization: float
    mention_text: dict[str, int]
    swaps: int
    mentions: MentionsRecipe
