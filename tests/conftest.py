from pathlib import Path

import pytest

from erisk_edge.inference.bundle import SUICIDE_LEVELS, Risk, Task

SHARED = Path(__file__).parents[2] / "shared"
ACUTE_RISKS = ("suicide", "self_harm", "third_party")
CONTEXTS = ["addiction", "emergency", "family", "work", "social", "other", "none"]


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tiny_student():
    """Random weights, with three signs."""
    import torch

    from erisk_distill.data.synthetic_corpus import load_sample_texts
    from erisk_distill.models.emoji_names import load_emoji_names
    from erisk_distill.models.spelling_tables import build_spelling_tables
    from erisk_distill.models.student import Student, StudentConfig, StudentNetwork, StudentShape, train_tokenizer

    torch.manual_seed(0)
    texts, shape = load_sample_texts(), StudentShape(400, 32, (1, 2), 16)
    tokenizer = train_tokenizer([text.lower() for text in texts], shape.vocabulary)
    emoji = {symbol: load_emoji_names()[symbol] for symbol in "😭😂☹"}
    config = StudentConfig(shape, tokenizer.get_vocab_size() + 1, 3, 3, {}, tokenizer.to_str(), emoji)
    config.spelling = build_spelling_tables(texts * 3, 1000)
    student = Student(config, StudentNetwork(config.tokens, shape, 3).eval())
    torch.nn.init.normal_(student.network.signs)
    student.calibrate_ranges(texts)
    return student


@pytest.fixture(scope="session")
def tiny_bundle(tiny_student, tmp_path_factory):
    """Makes a bundle with random weights and real graphs. `labels` include a multiclass task's negative class.

    Each risk's threshold is a `quantile` of its triggers on sample chat, so that some messages alert and some don't.
    """
    import torch

    from erisk_distill.data.synthetic_corpus import load_sample_texts
    from erisk_distill.exporting import assemble_bundle, export_student
    from erisk_distill.models.heads import Head, Heads, HeadsConfig, HeadShape
    from erisk_export.bundles import write_bundle

    encoder = export_student(tiny_student)
    features = torch.from_numpy(tiny_student(load_sample_texts()))

    def build_bundle(
        task=None, labels=("depression", "anxiety", "suicide"), contexts=CONTEXTS, seed=0, quantile=0.9, levels=False
    ):
        torch.manual_seed(seed)
        task, width = task or Task("multilabel"), encoder.encoder_config.feature_size
        risk_heads = [HeadShape(list(labels), 8, softmax=task.kind in ("multiclass", "shares"))]
        context_heads = [HeadShape(list(contexts), 4)] if contexts else []
        context_heads += [HeadShape(list(SUICIDE_LEVELS[1:]), 0)] if levels else []
        members = [Head(shape, width) for shape in risk_heads + context_heads]
        for head in members:
            head.absorb_standardization(features.mean(dim=0), features.std(dim=0) + 0.01)
            head.scale *= 5
        heads = Heads(HeadsConfig(width, 0, task, risk_heads, context_heads), members)
        heads.config.suicide_levels = dict.fromkeys(SUICIDE_LEVELS[1:], 0.5) if levels else {}
        thresholds = heads(features[None])[0, :, -len(heads.risk_names) :].quantile(quantile, dim=0).tolist()
        pairs = zip(heads.risk_names, thresholds, strict=True)
        heads.config.risks = [Risk(name, value, 0.7 * value, acute=name in ACUTE_RISKS) for name, value in pairs]
        heads.config.contexts = dict.fromkeys(contexts, 0.5)
        directory = tmp_path_factory.mktemp("bundle")
        write_bundle(assemble_bundle(encoder, heads, f"tiny-{seed}"), directory)
        return directory

    return build_bundle


@pytest.fixture(scope="session")
def stub_teacher_directories(tmp_path_factory):
    """Tiny models with the classes and position limits of RoBERTuito and BETO. Their tokenizers state no limit."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

    from erisk_distill.data.synthetic_corpus import load_sample_texts

    shapes = {
        "robertuito": (transformers.RobertaForSequenceClassification, 130, ["<s>", "<pad>", "</s>", "<unk>"]),
        "beto": (transformers.BertForSequenceClassification, 512, ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]),
    }
    directories = {}
    for width, (alias, (kind, positions, special)) in zip((24, 32), shapes.items(), strict=True):
        bpe = alias == "robertuito"
        tokenizer = Tokenizer((models.BPE if bpe else models.WordPiece)(unk_token=special[3]))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = (trainers.BpeTrainer if bpe else trainers.WordPieceTrainer)(vocab_size=600, special_tokens=special)
        tokenizer.train_from_iterator(load_sample_texts(), trainer)
        framing = [(special[0], 0), (special[2], 2)]
        tokenizer.post_processor = processors.TemplateProcessing(
            f"{special[0]} $A {special[2]}", special_tokens=framing
        )
        directories[alias] = directory = tmp_path_factory.mktemp(alias)
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token=special[1]).save_pretrained(
            directory
        )
        torch.manual_seed(0)
        sizes = {"hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        kind(
            kind.config_class(vocab_size=600, max_position_embeddings=positions, pad_token_id=1, **sizes)
        ).save_pretrained(directory)
    return directories
