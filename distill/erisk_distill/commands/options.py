"""Options that the training commands share."""

import click

seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0, 2**31), show_default=True, help="The random seed."
)
teachers_option = click.option(
    "--teacher",
    "teachers",
    multiple=True,
    metavar="NAME",
    help="A Hugging Face encoder's name or directory, or robertuito, beto, xlmr, e5-base, e5-large, mpnet or minilm. "
    "May be repeated.",
)
