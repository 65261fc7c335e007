"""Commands that record consent and withdrawal."""

import click

from ..client import StoreClient
from ..messages import validate_id
from .settings import store_setting


@click.command()
@click.argument("subjects", nargs=-1, required=True)
@click.option("--terms", metavar="LABEL", help="Identifies the text that they agreed to, such as v2.")
@store_setting
def grant_consent(subjects: tuple[str, ...], terms: str | None, store: str) -> None:
    """Record that SUBJECTS have agreed to have their messages read. It also ends a withdrawal."""
    subject_ids = {validate_id(subject, "subject") for subject in subjects}
    with StoreClient(store) as client:
        for subject in subject_ids:
            client.grant_consent(subject, terms)
    click.echo(f"Consents recorded: {len(subject_ids):,}")


@click.command()
@click.argument("subjects", nargs=-1, required=True)
@store_setting
def withdraw(subjects: tuple[str, ...], store: str) -> None:
    """Erase SUBJECTS, and skip their messages until they grant consent again. Backups keep what they hold."""
    subject_ids = dict.fromkeys(validate_id(subject, "subject") for subject in subjects)
    with StoreClient(store) as client:
        erased = client.forget_many(subject_ids)  # a single purge of a SQLite file for all of them
        for subject in subject_ids:
            client.withdraw(subject)
    click.echo(f"Subjects withdrawn: {len(subject_ids):,}. Records erased: {len(erased):,}")
    if unknown := [subject for subject in subject_ids if subject not in erased]:
        click.echo(f"Note: the store had no record of {', '.join(map(repr, unknown))}: check the IDs", err=True)
