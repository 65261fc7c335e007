"""The shipped student's sign teacher."""

import random
from pathlib import Path

import torch

from ..data.noise import randomize_style
from ..data.synthetic_corpus import read_synthetic_corpus
from ..teachers.fine_tuning import MessageTeacher
from . import examples
from .dataset import load_public_texts
from .objective import compute_sign_loss
from .recipe import DefaultRecipe
from .voices import load_health_chat_voices, load_real_voices


def train_sign_teacher(recipe: DefaultRecipe, data: Path, seed: int, cache: Path) -> MessageTeacher:
    rng, blocks = random.Random(seed), read_synthetic_corpus("train")
    # Small talk and news are easy for a teacher, and fine-tuning is the slowest stage, so it skips most of them.
    lines = (line for block in blocks if block.has_contexts for line in block.lines)
    easy = {line.text for line in lines if not line.tags.isdisjoint(("chat", "affection"))}
    synthetic = [row for row in examples.iter_synthetic_examples(blocks) if row.text not in easy or rng.random() < 0.2]
    voices = [*load_real_voices(data, "train"), *load_health_chat_voices()[::2]]
    training = [
        *synthetic,
        *examples.iter_paragraph_examples(synthetic, len(synthetic) // 25, rng),
        *examples.iter_model_labelled_examples(load_public_texts(recipe, data)),
        *examples.iter_boamente_examples(data),
        *examples.iter_teacher_only_examples(data, rng),
        *examples.iter_voice_examples(pair for pair in voices if pair[1] in ("self", "other") or rng.random() < 0.3),
    ]
    teacher = MessageTeacher(recipe.teacher, len(examples.COLUMNS), recipe.fine_tuning, seed, cache)
    texts, targets = zip(*training, strict=True)
    teacher.fit(texts, torch.tensor(targets, dtype=torch.float32), compute_sign_loss, randomize_style)
    return teacher
