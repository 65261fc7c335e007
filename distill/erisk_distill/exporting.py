"""Converts torch models to verified bundle parts, through erisk_export."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import torch

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import FORMAT, MANIFEST, NGRAMS, Bundle, EncoderConfig, Manifest
from erisk_export.bundles import build_checksummed_bundle
from erisk_export.encoders import EncoderParts, build_encoder_files
from erisk_export.step_graph import build_step_graph, compute_state_size
from erisk_export.student_graph import build_student_graph
from erisk_export.teacher_graph import build_teacher_graph
from erisk_export.verification import verify_step

from .data.synthetic_corpus import load_sample_texts
from .models.emoji_names import load_teacher_emoji_names
from .models.heads import Heads
from .models.student import Student

if TYPE_CHECKING:
    from .teachers.teacher import Teacher


def export_student(student: Student) -> EncoderParts:
    config = student.config
    files = build_encoder_files(
        build_student_graph(student.to_weights()), config.tokenizer, config.emoji, config.spelling
    )
    return EncoderParts(student.encoder_config, files, config.teachers, "the student", student)


def export_teacher(teacher: Teacher) -> EncoderParts:
    """Export the full teacher in fp32. It is slow and large, and serves to reproduce published systems."""
    windows, spec = teacher.windows, teacher.spec
    graph = build_teacher_graph(teacher.model, [*windows.prefix, 10, 11, 12, *windows.suffix])
    return EncoderParts(
        EncoderConfig(list(spec.steps), windows, teacher.width, 0),
        build_encoder_files(graph, teacher.tokenizer_json, load_teacher_emoji_names()),
        {spec.source: spec.licence},
        spec.source,
        lambda texts: teacher.embed_texts(texts).astype("float32"),
    )


def load_encoder(directory: Path) -> EncoderParts:
    """Load the encoder of a student directory or a bundle directory."""
    if (directory / "student.json").exists() or not (directory / MANIFEST).exists():
        return export_student(Student.load(directory))
    bundle = Bundle.from_directory(directory)
    files = {name: content for name, content in bundle.files.items() if name not in (MANIFEST, NGRAMS, "step.onnx")}
    return EncoderParts(bundle.encoder_config, files, bundle.manifest.teachers, bundle.origin)


def assemble_bundle(encoder: EncoderParts, heads: Heads, name: str) -> Bundle:
    """Build a bundle. Raise BundleError if its step graph differs from `heads`."""
    config, weights = heads.config, heads.to_weights()
    encoder = encoder.prepend_steps(config.preprocess)
    if config.width != (feature_size := encoder.encoder_config.feature_size):
        raise InputError(f"the heads expect {config.width} features, but {encoder.origin} outputs {feature_size}")
    outputs = config.task, config.risks, config.contexts
    manifest = Manifest(
        FORMAT,
        name,
        encoder.teachers,
        encoder.encoder_config,
        compute_state_size(weights),
        *outputs,
        {},
        config.suicide_levels,
    )
    ngram_files = {NGRAMS: msgspec.json.encode(config.ngram_table)} if config.ngram_table else {}
    bundle = build_checksummed_bundle(
        manifest, {**encoder.files, **ngram_files, "step.onnx": build_step_graph(weights)}
    )
    verify_step(bundle, lambda features: heads(torch.from_numpy(features)[None])[0].numpy(), load_sample_texts())
    return bundle
