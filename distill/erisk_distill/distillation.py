"""Trains a student to reproduce its teachers' vectors and, optionally, their sign logits."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Protocol

import joblib
import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.decomposition import PCA
from tokenizers import decoders
from torch import Tensor, nn
from torch.nn.functional import normalize

from erisk_edge.errors import InputError
from erisk_edge.inference.normalization import Normalizer

from .data.noise import tokenize_variants
from .models.emoji_names import load_emoji_names
from .models.spelling_tables import build_spelling_tables
from .models.student import STEPS, WINDOW_SIZE, Student, StudentConfig, StudentNetwork, StudentShape, train_tokenizer
from .public_data import split_passages
from .teachers.teacher import Teacher
from .training.devices import enable_mixed_precision, select_device
from .training.loop import batch_by_similar_length, compute_run_id, train_model

_VARIANTS_PER_REPEAT = 3
_CHUNK_SIZE = 50_000  # rows per tokenization job and per PCA call


class Distillation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    shape: StudentShape = StudentShape()
    epochs: int = 10
    batch: int = 128
    rate: float = 3e-3
    weight_decay: float = 0.05
    emoji_language: str = "es"


class SignObjective(Protocol):
    """A torch module that scores the student's sign logits."""

    sign_count: int
    kept_sign_count: int  # the leading signs that the student's features keep
    run_id: str

    def __call__(self, logits: Tensor, text_indices: Tensor, encode_texts: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the loss of `logits`. `encode_texts` maps further text indices to message vectors."""


@dataclass
class DistillationDataset:
    """Each array of `vectors` covers a prefix of `texts`."""

    texts: list[str]
    vectors: list[NDArray[np.float16]]
    repeats: list[float]  # the expected number of times that each text is sampled per epoch
    vocabulary_text_count: int | None = None  # the vocabulary is learned from this many leading texts (default: all)


class TokenTable:
    """The token ids of several noisy variants of each text, on the training device."""

    def __init__(self, dataset: DistillationDataset, student: Student, seed: int, device: torch.device) -> None:
        repeats = np.array(dataset.repeats)
        counts = np.ceil(repeats * _VARIANTS_PER_REPEAT).clip(min=1).astype(int)
        variants = [
            (text, number) for text, count in zip(dataset.texts, counts, strict=True) for number in range(count)
        ]
        tokenize, arguments = (
            joblib.delayed(tokenize_variants),
            (student.normalize, student.config.tokenizer, WINDOW_SIZE),
        )
        chunks = enumerate(batched(variants, _CHUNK_SIZE, strict=False))
        parallel = joblib.Parallel(min(joblib.cpu_count(), math.ceil(len(variants) / _CHUNK_SIZE)))
        ids = np.vstack(parallel(tokenize(chunk, *arguments, seed * 1000 + index) for index, chunk in chunks))
        ids = np.insert(ids, 0, student.encoder_config.windows.prefix, axis=1)
        self._lengths, self._probabilities = (ids >= 0).sum(axis=1), (repeats / counts).repeat(counts)
        self.ids = torch.from_numpy(ids).to(device)
        self.text_indices = torch.from_numpy(np.arange(len(counts)).repeat(counts)).to(device)
        self.first_rows = torch.from_numpy(counts.cumsum() - counts).to(device)

    def sample_batches(self, size: int, rng: random.Random) -> list[tuple[Tensor, int]]:
        """Return each batch's rows and its maximum token count."""
        draws = np.random.default_rng(rng.getrandbits(64)).random(len(self._probabilities))
        rows = np.flatnonzero(draws < self._probabilities)
        batches = (rows[batch] for batch in batch_by_similar_length(self._lengths[rows], size, rng))
        return [(torch.from_numpy(batch).to(self.ids.device), int(self._lengths[batch].max())) for batch in batches]


def _project_vectors(vectors: NDArray[np.float16], size: int) -> Tensor:
    """Return `size` principal components of each row, at unit length, and then one row of zeros."""
    sample = preprocessing.normalize(vectors[:: 1 + len(vectors) // _CHUNK_SIZE].astype(np.float32))
    pca = PCA(min(size, *sample.shape), svd_solver="covariance_eigh").fit(sample)
    chunks = (normalize(chunk.float()).numpy() for chunk in torch.from_numpy(vectors).split(_CHUNK_SIZE))
    projected = torch.cat([normalize(torch.from_numpy(pca.transform(chunk))).half() for chunk in chunks])
    return nn.functional.pad(projected, (0, size - projected.shape[1], 0, 1))


def _initialize_student(
    dataset: DistillationDataset, teachers: Sequence[Teacher], settings: Distillation, objective: SignObjective | None
) -> Student:
    """Each token's embedding starts from the first teacher's vector of that token."""
    emoji, shape = load_emoji_names(settings.emoji_language), settings.shape
    texts = dataset.texts[: dataset.vocabulary_text_count]
    spelling = build_spelling_tables(texts, 2 * shape.vocabulary)
    pairs = zip(map(Normalizer(STEPS, emoji, spelling), texts), dataset.repeats, strict=False)
    tokenizer = train_tokenizer((text for text, repeats in pairs for _ in range(math.ceil(repeats))), shape.vocabulary)
    decode = decoders.ByteLevel().decode
    tokens = [decode([str(tokenizer.id_to_token(index))]) for index in range(tokenizer.get_vocab_size())] + [""]
    licenses = {teacher.spec.source: teacher.spec.licence for teacher in teachers}
    sign_counts = (objective.sign_count, objective.kept_sign_count) if objective else (0, 0)
    config = StudentConfig(shape, len(tokens), *sign_counts, licenses, tokenizer.to_str(), emoji, spelling=spelling)
    network = StudentNetwork(config.tokens, shape, config.signs)
    initial = _project_vectors(teachers[0].embed_texts(tokens), shape.channels)[:-1]
    network.embedding.weight.data.copy_(initial * 0.4 * shape.channels**0.5)
    return Student(config, network)


def distill_student(
    dataset: DistillationDataset,
    teachers: Sequence[Teacher],
    settings: Distillation,
    seed: int,
    cache: Path,
    objective: SignObjective | None = None,
) -> Student:
    """`cache` holds the checkpoint that an interrupted run resumes from. `objective` is trained with the student."""
    torch.manual_seed(seed)
    device, texts, vector_size = select_device(), dataset.texts, settings.shape.vector
    student = _initialize_student(dataset, teachers, settings, objective)
    network, table = student.network, TokenTable(dataset, student, seed, device)
    targets = [_project_vectors(vectors, vector_size).to(device) for vectors in dataset.vectors]
    projections = nn.ModuleList(nn.Linear(vector_size, vector_size) for _ in targets)
    model = nn.ModuleList([network, projections, *([objective] if isinstance(objective, nn.Module) else [])]).to(device)

    group_count = 6 if device.type == "cpu" else 1  # an accelerator is limited by the number of calls, not by padding

    def encode_rows(rows: Tensor, length: int) -> Tensor:
        ids = table.ids[rows, :length]
        with enable_mixed_precision(device):
            return network(ids.clamp(min=0), ids >= 0).float()

    def encode_texts(indices: Tensor) -> Tensor:
        """Encode in groups of similar length, because most texts are far shorter than the longest."""
        rows = table.first_rows[indices]
        lengths, order = (table.ids[rows] >= 0).sum(dim=1).sort(stable=True)
        groups = zip(rows[order].chunk(group_count), lengths.cpu().chunk(group_count), strict=True)
        return torch.cat([encode_rows(group, int(group_lengths[-1])) for group, group_lengths in groups])[
            order.argsort()
        ]

    def compute_loss(batch: tuple[Tensor, int]) -> Tensor:
        vectors, text_indices, losses = encode_rows(*batch), table.text_indices[batch[0]], []
        for projection, target in zip(projections, targets, strict=True):
            expected = target[text_indices.clamp(max=len(target) - 1)].float()
            losses.append(-(normalize(projection(vectors)) * expected).sum(dim=1).mean())
        if objective:
            logits = network.compute_sign_logits(vectors)
            losses.append(objective(logits, text_indices, encode_texts))
        return torch.stack(losses).sum()

    samples = [vectors[:, :8].tobytes() for vectors in dataset.vectors]
    run_id = compute_run_id(
        texts, dataset.repeats, student.config, *samples, objective and objective.run_id, settings, seed
    )
    train_model(
        model,
        torch.optim.AdamW(model.parameters(), settings.rate, weight_decay=settings.weight_decay, fused=True),
        lambda rng: table.sample_batches(settings.batch, rng),
        compute_loss,
        epochs=settings.epochs,
        seed=seed,
        checkpoint=cache / f"student-{run_id}.pt",
    )
    model.cpu()
    student.calibrate_ranges(random.Random(seed).sample(texts, min(len(texts), 5000)))
    return student


def distill_texts(
    texts: Sequence[str], names: Sequence[str], settings: Distillation, seed: int, cache: Path
) -> Student:
    """Distill the frozen teachers in `names`. Their outputs are cached in `cache`."""
    passages = list(dict.fromkeys(passage for text in texts for passage in split_passages(text)))
    if len(passages) < 2:
        raise InputError(f"distillation requires at least 2 distinct passages in `texts`, got {len(passages)}")
    teachers = [Teacher(name, cache) for name in names]
    vectors = [teacher.embed_texts(passages) for teacher in teachers]
    return distill_student(
        DistillationDataset(passages, vectors, [1.0] * len(passages)), teachers, settings, seed, cache
    )
