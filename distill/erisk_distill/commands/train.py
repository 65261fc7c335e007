"""`erisk-edge train`"""

from pathlib import Path
from typing import Any, get_args

import click

from erisk_bench.commands.tasks import detect_task, reject_unused_options, task_option
from erisk_edge.cli.corpus_options import add_corpus_options
from erisk_edge.cli.options import DIRECTORY, cache_option
from erisk_edge.corpora import read_corpus
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle
from erisk_export.bundles import check_destination, check_only_replaces

from ..risks.external_negatives import add_negatives
from ..risks.recipe import Goal, Recipe
from ..training.recipe_files import load_recipe
from .options import seed_option, teachers_option
from .train_folds import compare_recipes
from .train_risks import EncoderOptions, override_goal, train_risks, train_thresholds


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=DIRECTORY, help="The bundle to write. Its report goes beside it.")
@task_option
@click.option(
    "--recipe",
    "recipe_names",
    multiple=True,
    default=["default"],
    show_default=True,
    metavar="NAME|FILE",
    help="Such as paper-task1-run0. May be repeated with --folds.",
)
@click.option("--folds", type=click.IntRange(2), help="Cross-validate in this many folds, beside two baselines.")
@click.option("--seeds", type=click.IntRange(1, 1000), help="With --folds: how many, from --seed up.  [default: 1]")
@click.option("--json", "as_json", is_flag=True, help="With --folds: print the results as JSON.")
@click.option("--goal", type=click.Choice(get_args(Goal)), help="What the stopping rule is fitted to.")
@click.option("--false-alarms", type=click.FloatRange(0, 100), help="A budget, per 100 negative subjects, as the goal.")
@click.option("--thresholds-only", is_flag=True, help="Keep the model, and fit only its thresholds to these subjects.")
@click.option("--student", type=DIRECTORY, help="A student, or a bundle with one.  [default: the shipped one]")
@teachers_option
@click.option("--full-teacher", is_flag=True, help="Use the teacher itself, not a student distilled on this corpus.")
@click.option("--negatives", type=click.Path(exists=True, path_type=Path), help="A corpus to take negatives from.")
@click.option("--weights", type=DIRECTORY, help="Also keep the trained weights here, for `export`.")
@click.option(
    "--unlabelled",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For mentions or voice: a file of messages for the teacher to label. May be repeated.",
)
@add_corpus_options
@seed_option
@cache_option
def train(
    data: Path,
    out: Path | None,
    task: str | None,
    recipe_names: tuple[str, ...],
    folds: int | None,
    seeds: int | None,
    as_json: bool,
    goal: Goal | None,
    false_alarms: float | None,
    thresholds_only: bool,
    student: Path | None,
    teachers: tuple[str, ...],
    full_teacher: bool,
    negatives: Path | None,
    weights: Path | None,
    unlabelled: tuple[Path, ...],
    seed: int,
    cache: Path,
    **corpus_options: Any,
) -> None:
    """Train on labelled subjects, and write a servable bundle and a report; or cross-validate with --folds.

    DATA is a MentalRiskES or eRisk directory or zip, or a file that `score` reads, with a label column or with --gold.
    A SocialDisNER directory trains disease mentions instead, and --task voice reads a table of texts and voices.
    """
    if not folds and (seeds or as_json):
        raise click.UsageError("--seeds and --json require --folds")
    if not out and (weights or not folds):
        raise click.UsageError("--out is required, unless --folds only cross-validates")
    if out:
        check_destination(out)
        if len(recipe_names) > 1:
            raise click.UsageError("--out takes one --recipe; compare several with --folds and no --out")
    gold, reading, recipe_name = corpus_options["gold"], corpus_options["reading"], recipe_names[0]
    if (task := detect_task(data, gold, task)) != "risks":
        from .train_analyzer import train_analyzer

        allowed = ["out", "recipe_names", "student", "teachers", "unlabelled", "seed", "cache"]
        reject_unused_options(task, *allowed, *(["gold"] if task == "mentions" else []))
        assert out  # --folds was rejected
        arguments = recipe_name, teachers, unlabelled, seed, cache
        click.echo(train_analyzer(task, data, gold, reading, student, out, *arguments))
        return
    if unlabelled:
        raise click.UsageError("--unlabelled is for mentions and voice")
    if thresholds_only:
        reject_unused_options(
            "--thresholds-only", "out", "thresholds_only", "goal", "false_alarms", "student", *corpus_options
        )
    recipes = {name: override_goal(load_recipe(name, Recipe), goal, false_alarms) for name in recipe_names}
    recipe, corpus = recipes[recipe_name], read_corpus(data, **corpus_options)
    if negatives:
        if len({item.negatives for item in recipes.values()}) > 1:
            raise click.UsageError("with --negatives, every --recipe must have the same `negatives` setting")
        negative_corpus = read_corpus(negatives, reading=reading.to_lenient())
        corpus = add_negatives(corpus, negative_corpus, recipe.negatives == "all-subjects")
    encoder = EncoderOptions(student, teachers, full_teacher, cache)
    if folds:
        click.echo(compare_recipes(corpus, recipes, encoder, folds, range(seed, seed + (seeds or 1)), as_json))
    if out and thresholds_only:
        check_only_replaces(out, base := Bundle.from_directory(student or DEFAULT_BUNDLE_DIRECTORY), [])
        click.echo(train_thresholds(base, corpus, recipe, out))
    elif out:
        click.echo(train_risks(corpus, recipe_name, recipe, encoder, out, weights, seed), err=as_json)
