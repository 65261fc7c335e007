"""`erisk-edge rebuild`"""

from collections.abc import Sequence
from pathlib import Path

import click

from erisk_edge.cli.options import DIRECTORY, cache_option
from erisk_edge.inference.sessions import Encoder, Floats
from erisk_export.bundles import check_destination, write_bundle
from erisk_export.verification import verify_encoder

from ..data.synthetic_corpus import load_sample_texts
from ..default_model.analyzer_stage import train_mentions, train_voice
from ..default_model.card import render_card
from ..default_model.dataset import build_transfer_set
from ..default_model.heads_stage import train_heads
from ..default_model.recipe import DefaultRecipe
from ..default_model.student_stage import blend_suicide_logit, train_student
from ..default_model.teachers import train_sign_teacher
from ..default_model.thresholds_stage import fit_thresholds
from ..exporting import assemble_bundle, export_student
from ..training.recipe_files import load_recipe
from .options import seed_option


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=DIRECTORY, help="The bundle to write.")
@click.option("--recipe", default="shipped", show_default=True, metavar="NAME|FILE", help="Its settings.")
@seed_option
@cache_option
def rebuild(data: Path, out: Path, recipe: str, seed: int, cache: Path) -> None:
    """Rebuild the shipped model, and its measured card, from the public sets in the directory DATA.

    An interrupted run resumes when the same command is given again.
    """
    settings = load_recipe(recipe, DefaultRecipe)
    check_destination(out)
    teacher = train_sign_teacher(settings, data, seed, cache)
    student, burst_reader = train_student(settings, build_transfer_set(settings, data, seed), teacher, seed, cache)
    blend_suicide_logit(student, burst_reader, settings.suicide_blend)
    parts = export_student(student)
    verify_encoder(parts, load_sample_texts())
    heads = train_heads(settings, data, Encoder(parts), burst_reader, seed)
    fit_thresholds(heads, settings, data, Encoder(parts))

    def predict_logits(texts: Sequence[str]) -> Floats:
        return teacher.predict(texts)[1]

    bundle, voice = train_voice(assemble_bundle(parts, heads, "erisk-edge-es-2"), settings, data, predict_logits, seed)
    bundle, mentions = train_mentions(bundle, settings, data, seed, cache)
    write_bundle(bundle, out, render_card(bundle, predict_logits, data, voice=voice, mentions=mentions))
    click.echo(f"Wrote the bundle {out}; its README.md has the measured figures.")
