"""Trains the shipped heads on synthetic streams."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange

from erisk_edge.inference.bundle import Task
from erisk_edge.inference.sessions import Floats

from ..data.synthetic_corpus import DISORDERS, hash_text, read_public_labels, read_synthetic_corpus
from ..models.bursts import BurstReader
from ..models.heads import Heads, HeadsConfig, HeadShape
from .dataset import is_in_head_split, load_public_texts
from .examples import LEVEL_COLUMNS, SIGN_COLUMNS
from .recipe import DefaultRecipe
from .streams import CONTEXT_LABELS, StreamSampler

type Encode = Callable[[Sequence[str]], Floats]
_STREAM_COUNT, _STREAM_LENGTH, _BATCH_SIZE = 6000, 140, 32
_OPENING_LENGTH = 6
_ORDINARY_COUNT = 8000
_FADE = 0.93


def get_feature_index(sign: str, feature_size: int) -> int:
    return feature_size - len(SIGN_COLUMNS) + SIGN_COLUMNS.index(sign)


def _build_heads(feature_size: int, burst_reader: BurstReader) -> Heads:
    """Self-harm, third-party danger and the levels are the student's own signs, so their heads are not trained."""
    risk_heads = [
        HeadShape(list(DISORDERS), 24, fade=_FADE),
        HeadShape(["suicide"], 8, acute_feature=get_feature_index("concern", feature_size), fade=_FADE),
        HeadShape(["self_harm", "third_party"], 0, fade=_FADE),
    ]
    other_heads = [HeadShape(list(CONTEXT_LABELS), 24), HeadShape(list(LEVEL_COLUMNS), 0)]
    config = HeadsConfig(feature_size, len(SIGN_COLUMNS), Task("multilabel"), risk_heads, other_heads)
    config.burst = burst_reader.shape
    heads = Heads(config)
    heads.burst = burst_reader.requires_grad_(False)
    for head, signs in ((heads.members[2], ("selfharm", "danger")), (heads.members[4], LEVEL_COLUMNS)):
        head.requires_grad_(False).output.bias.zero_()
        head.output.weight.copy_(torch.eye(feature_size)[[get_feature_index(sign, feature_size) for sign in signs]])
    return heads


def _compute_masked_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits[~targets.isnan()], targets[~targets.isnan()])


def train_heads(recipe: DefaultRecipe, data: Path, encode: Encode, burst_reader: BurstReader, seed: int) -> Heads:
    torch.manual_seed(seed)
    rng, blocks, labels = random.Random(seed), read_synthetic_corpus("train"), read_public_labels()
    lines = [line for block in blocks for line in block.lines if is_in_head_split(line.text)]
    lines = [line for line in lines if "graded" not in line.tags]
    chat = [text for text in load_public_texts(recipe, data, chat_only=True) if hash_text(text) not in labels]
    ordinary = rng.sample(chat, min(len(chat), _ORDINARY_COUNT))
    features = torch.from_numpy(encode([*(line.text for line in lines), *ordinary]))
    sampler = StreamSampler([block for block in blocks if block.subject], lines, len(ordinary))
    streams = [
        sampler.sample_stream(_STREAM_LENGTH, rng) for _ in range(min(_STREAM_COUNT, recipe.head_steps * _BATCH_SIZE))
    ]
    rows, targets = (torch.from_numpy(np.array(arrays)) for arrays in zip(*streams, strict=True))

    heads, concern = _build_heads(features.shape[1], burst_reader), get_feature_index("concern", features.shape[1])
    disorder_head, suicide_head, _, context_head, _ = heads.members
    parameters = [parameter for parameter in heads.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 2e-2, weight_decay=0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.head_steps)
    for step in trange(recipe.head_steps, desc="heads", mininterval=2):
        # Alternate batches hold only stream openings, which are a small part of the streams but most of real use.
        count, length = (_BATCH_SIZE, _STREAM_LENGTH) if step % 2 else (8 * _BATCH_SIZE, _OPENING_LENGTH)
        indices = torch.randint(len(rows), (count,))
        batch = features[rows[indices, :length]]
        batch[..., concern:] += 0.4 * torch.randn_like(batch[..., concern:])  # the message pools are small
        disorders, boosts, contexts = targets[indices, :length].split([len(DISORDERS), 1, len(CONTEXT_LABELS)], dim=-1)
        expected = disorders, (batch[..., concern, None] + boosts).sigmoid(), contexts
        pairs = zip((disorder_head, suicide_head, context_head), expected, strict=True)
        torch.stack([_compute_masked_loss(head(batch), values) for head, values in pairs]).sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 0.5)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    return heads.eval()
