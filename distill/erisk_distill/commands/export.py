"""Self-contained directories of trained weights, and `erisk-edge export`, which converts one to a bundle."""

from pathlib import Path

import click
import msgspec

from erisk_bench.evaluation.provenance import read_training_record, write_training_record
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import EncoderConfig
from erisk_export.bundles import write_bundle
from erisk_export.encoders import EncoderParts
from erisk_export.verification import verify_encoder

from ..data.synthetic_corpus import load_sample_texts
from ..exporting import assemble_bundle, export_student
from ..models.heads import Heads
from ..models.student import Student

_ENCODER_METADATA = "encoder.json"  # exists if the encoder is saved as an ONNX graph instead of torch weights


def save_weights(encoder: EncoderParts, heads: Heads, directory: Path) -> None:
    heads.save(directory)
    if isinstance(encoder.reference, Student):
        encoder.reference.save(directory)
        (directory / _ENCODER_METADATA).unlink(missing_ok=True)
    else:
        for name, content in {
            **encoder.files,
            _ENCODER_METADATA: msgspec.json.encode([encoder.encoder_config, encoder.teachers, list(encoder.files)]),
        }.items():
            (directory / name).write_bytes(content)


def _load_encoder(directory: Path) -> EncoderParts:
    if not (directory / _ENCODER_METADATA).exists():
        return export_student(Student.load(directory))
    try:
        config, teachers, file_names = msgspec.json.decode(
            (directory / _ENCODER_METADATA).read_bytes(), type=tuple[EncoderConfig, dict[str, str], list[str]]
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{directory / _ENCODER_METADATA} is damaged: {error}") from None
    return EncoderParts(
        config, {name: (directory / name).read_bytes() for name in file_names}, teachers, str(directory)
    )


@click.command()
@click.argument("weights", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The bundle to write.")
def export(weights: Path, out: Path) -> None:
    """Write the int8 encoder and the step graph of WEIGHTS, a directory from `train --weights`, into a bundle.

    Graphs that differ from the torch models are rejected.
    """
    heads, encoder = Heads.load(weights), _load_encoder(weights)
    verify_encoder(encoder, load_sample_texts())
    write_bundle(bundle := assemble_bundle(encoder, heads, out.resolve().name), out)
    write_training_record(read_training_record(bundle, weights), out)
    click.echo(f"Wrote the bundle {out}")
