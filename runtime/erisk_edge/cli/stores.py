"""Store maintenance commands. All of them work while servers use the store."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from ..client import StoreClient
from ..errors import InputError, StoreError
from ..results import to_json
from ..service import model_migration
from ..stores import backup as store_backup
from .settings import build_model_setting, store_setting

out_option = click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", help="A new, owner-only file.  [default: standard output]"
)


@contextmanager
def open_private_output(out: Path | None) -> Iterator[BinaryIO]:
    """Create `out` owner-only, and delete it on failure so that no partial export remains."""
    if out is None:
        yield sys.stdout.buffer
        return
    if out.exists():
        raise InputError(f"{out} exists: name a new file")
    with open(out, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        try:
            yield file
            file.flush()
        except BaseException:
            out.unlink()
            raise


def _reject_unknown_subjects(subjects: list[str]) -> None:
    if subjects:
        raise InputError(f"no such subject: {', '.join(map(repr, subjects))}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@store_setting
def backup(file: Path, store: str) -> None:
    """Back up a store to the new SQLite file FILE, also while it is in use.

    The backup is itself a store. It keeps what it holds: subjects forgotten later stay in it.
    """
    click.echo(f"Subjects backed up to {file}: {store_backup.back_up_store(store, file):,}")


@click.command()
@store_setting
def check_store(store: str) -> None:
    """Read every record of a store, and list the damaged ones. The exit status is 1 if there are any."""
    with StoreClient(store) as client:
        damaged = client.find_damaged_records()
    click.echo("\n".join(damaged) or "No damaged records.")
    if damaged:
        advice = "`forget` erases a damaged subject or alert, and `switch-model` replaces a damaged bundle"
        raise StoreError(f"damaged records: {len(damaged):,}; {advice}")


@click.command()
@click.argument("source")
@click.argument("target")
def copy_store(source: str, target: str) -> None:
    """Copy the store SOURCE to TARGET, a new SQLite file or a PostgreSQL database with no store in it.

    Stop the servers first if TARGET is to take over: what SOURCE receives later is not copied.
    """
    click.echo(f"Subjects copied: {store_backup.copy_store(source, target):,}")


@click.command()
@build_model_setting("the shipped one")
@store_setting
@click.option("--drop-risks", is_flag=True, help="Accept a model that lacks some of the present one's risks.")
def switch_model(model: Path | None, store: str, drop_risks: bool) -> None:
    """Move a store to another model.

    Recurrent states start again. Subjects, their message ids and their alerts are kept, and their old scores are
    shown as stale. Running servers answer 503 until they are restarted. If only thresholds, voice or mentions differ,
    states are kept, and running servers apply the new thresholds without a restart.
    """
    count = model_migration.switch_model(store, model, drop_risks)
    click.echo(f"The store has that model now. Subjects restarted: {count:,}.")
    click.echo("Unless only the thresholds changed, restart the servers that use it.")


@click.command()
@click.argument("subjects", nargs=-1)
@out_option
@store_setting
def export_subjects(subjects: tuple[str, ...], out: Path | None, store: str) -> None:
    """Write the stored data of SUBJECTS (default: all of them) as JSON Lines."""
    with StoreClient(store) as client, open_private_output(out) as file:
        unknown = dict.fromkeys(subjects)
        for subject in subjects or [None]:
            for export in client.export(subject):
                file.write(to_json(export) + b"\n")
                unknown.pop(export.subject, None)
                if export.assessment.damaged or any(alert.damaged for alert in export.alerts):
                    click.echo(f"Warning: {export.subject!r} has a damaged record, so its export is partial", err=True)
    _reject_unknown_subjects(list(unknown))


@click.command()
@click.argument("subjects", nargs=-1, required=True)
@store_setting
def forget(subjects: tuple[str, ...], store: str) -> None:
    """Erase SUBJECTS with their alerts, notes, evidence and unsent notifications.

    Their next message starts a new record: `withdraw` prevents that. Backups keep what they hold.
    """
    with StoreClient(store) as client:
        erased = client.forget_many(subjects)
    click.echo(f"Subjects erased: {len(erased):,}")
    _reject_unknown_subjects([subject for subject in subjects if subject not in erased])
