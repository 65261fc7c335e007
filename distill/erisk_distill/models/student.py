"""The student: a small convolutional encoder with its own tokenizer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import EncoderConfig
from erisk_edge.inference.normalization import Normalizer
from erisk_edge.inference.sessions import Floats
from erisk_edge.inference.spelling import SpellingTables
from erisk_edge.inference.tokenization import Windows, encode_in_windows, load_tokenizer
from erisk_export.weights import LinearWeights, StudentWeights

from .arrays import to_linear_weights

STEPS = ["quotes", "markup", "links", "lookalikes", "spelling", "hashtags", "runs", "symbol_limit", "emoticons"]
STEPS += ["emoji", "fold", "laughter", "punctuation"]
WINDOW_SIZE, WINDOW_OVERLAP = 64, 20
# A student saved without spelling tables was trained with these.
_FORMAT_1_STEPS = ["links", "hashtags", "emoticons", "runs", "emoji", "fold", "laughter", "punctuation"]
_FORMAT_1_WINDOW_SIZE = 32


class StudentShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    vocabulary: int = 16_000
    channels: int = 192
    dilations: tuple[int, ...] = (1, 2, 1)
    vector: int = 256


def train_tokenizer(normalized: Iterable[str], size: int) -> Tokenizer:
    """Byte-level BPE, so that no text is unknown. It keeps no piece that it saw fewer than three times."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    trainer = trainers.BpeTrainer(vocab_size=size, min_frequency=3, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(normalized, trainer)
    return tokenizer


class StudentNetwork(nn.Module):
    """Residual width-3 convolutions. The message's mean joins each token before the last one."""

    def __init__(self, tokens: int, shape: StudentShape, signs: int) -> None:
        super().__init__()
        self.dilations = shape.dilations
        self.embedding = nn.Embedding(tokens, shape.channels)
        self.convolutions = nn.ModuleList(nn.Linear(3 * shape.channels, shape.channels) for _ in shape.dilations)
        self.context = nn.Linear(shape.channels, shape.channels)
        self.mix = nn.Linear(2 * shape.channels, shape.vector)
        self.signs = nn.Parameter(torch.zeros(shape.vector, signs))
        self.sign_bias = nn.Parameter(torch.full((signs,), -3.0))

    def forward(
        self, ids: Tensor, mask: Tensor, observe_activation: Callable[[str, Tensor], Tensor] = lambda _, value: value
    ) -> Tensor:
        """Return the message vectors. `observe_activation` receives each activation that is quantized."""
        token_mask, length = mask[..., None], ids.shape[1]
        count = token_mask.sum(dim=1)
        tokens = self.embedding(ids)
        if torch.is_autocast_enabled(ids.device.type):
            tokens = tokens.bfloat16()
        tokens = tokens * token_mask
        for layer, (convolution, dilation) in enumerate(zip(self.convolutions, self.dilations, strict=True)):
            if layer == len(self.dilations) - 1:
                mean = observe_activation("mean", tokens.sum(dim=1) / count)
                tokens = observe_activation(
                    "informed",
                    (tokens + observe_activation("context", self.context(mean).relu())[:, None]) * token_mask,
                )
            padded = pad(tokens, (0, 0, dilation, dilation))
            neighbors = torch.cat([padded[:, :length], tokens, padded[:, 2 * dilation :]], dim=-1)
            tokens = observe_activation(
                f"sum{layer}",
                (tokens + observe_activation(f"update{layer}", convolution(neighbors).relu())) * token_mask,
            )
        pooled = torch.cat([tokens.masked_fill(~token_mask, -1e4).max(dim=1).values, tokens.sum(dim=1) / count], dim=-1)
        return observe_activation("vector", self.mix(dropout(pooled, 0.1, self.training)).relu())

    def compute_sign_logits(self, vectors: Tensor) -> Tensor:
        return vectors.float() @ self.signs + self.sign_bias


class StudentConfig(msgspec.Struct):
    shape: StudentShape
    tokens: int
    signs: int  # the count of sign logits in training
    kept_signs: int  # the count of leading sign logits that follow the vector in the features
    teachers: dict[str, str]  # name: licence
    tokenizer: str
    emoji: dict[str, str]
    ranges: dict[str, tuple[float, float]] = {}  # of each activation, for static quantization
    spelling: SpellingTables | None = None


@dataclass
class Student:
    config: StudentConfig
    network: StudentNetwork

    def __post_init__(self) -> None:
        config = self.config
        steps, size = (STEPS, WINDOW_SIZE) if config.spelling else (_FORMAT_1_STEPS, _FORMAT_1_WINDOW_SIZE)
        windows = Windows(size, WINDOW_OVERLAP, [config.tokens - 1], [])  # the last id is the start token
        self.encoder_config = EncoderConfig(steps, windows, config.shape.vector + config.kept_signs, config.kept_signs)
        self.normalize = Normalizer(steps, config.emoji, config.spelling)
        self._tokenize = load_tokenizer(config.tokenizer)

    def tokenize_text(self, text: str) -> list[int]:
        return self._tokenize(self.normalize(text))

    @torch.no_grad()
    def __call__(
        self, texts: Sequence[str], observe_activation: Callable[[str, Tensor], Tensor] = lambda _, value: value
    ) -> Floats:
        """Return the features of the bundle's encoder, computed in fp32."""

        def encode_ids(ids: object) -> Floats:
            tensor = torch.as_tensor(ids)
            vectors = self.network(tensor, torch.ones_like(tensor, dtype=torch.bool), observe_activation)
            return torch.cat(
                [vectors, self.network.compute_sign_logits(vectors)[:, : self.encoder_config.max_pooled_count]], dim=1
            ).numpy()

        messages = [self.encoder_config.windows.split_windows(self.tokenize_text(text)) for text in texts]
        return encode_in_windows(
            messages, encode_ids, self.encoder_config.feature_size, self.encoder_config.max_pooled_count
        )

    def calibrate_ranges(self, texts: Sequence[str]) -> None:
        ranges: dict[str, tuple[float, float]] = {}

        def update_range(name: str, value: Tensor) -> Tensor:
            low, high = ranges.get(name, (0.0, 1e-6))
            ranges[name] = min(low, value.min().item()), max(high, value.max().item())
            return value

        self(texts, update_range)
        self.config.ranges = ranges

    def to_weights(self) -> StudentWeights:
        network, kept = self.network, self.config.kept_signs
        return StudentWeights(
            network.embedding.weight.numpy(force=True),
            list(map(to_linear_weights, network.convolutions)),
            network.dilations,
            to_linear_weights(network.context),
            to_linear_weights(network.mix),
            LinearWeights(network.signs.T[:kept].numpy(force=True), network.sign_bias[:kept].numpy(force=True)),
            self.config.ranges,
        )

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        save_file(self.network.state_dict(), directory / "student.safetensors")
        (directory / "student.json").write_bytes(msgspec.json.encode(self.config))

    @classmethod
    def load(cls, directory: Path) -> Student:
        try:
            config = msgspec.json.decode((directory / "student.json").read_bytes(), type=StudentConfig)
            network = StudentNetwork(config.tokens, config.shape, config.signs)
            network.load_state_dict(load_file(directory / "student.safetensors"))
        except (OSError, msgspec.DecodeError, SafetensorError, RuntimeError) as error:
            raise InputError(f"{directory} holds no usable student: {error}") from None
        return cls(config, network.eval())
