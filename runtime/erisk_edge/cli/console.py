"""Commands for console sign-in and for exporting reviews."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import click

from ..client import StoreClient
from ..errors import InputError
from ..messages import replace_surrogates, validate_id
from ..reading import ReadOptions, read_messages
from ..results import to_json
from ..server.auth import CredentialSigner, load_token
from ..server.sessions import SessionRegistry
from ..service.review_labels import NO_RISK, Label, derive_labels
from .options import add_reading_options
from .settings import (
    build_server_url,
    build_setting_option,
    get_data_directory,
    host_setting,
    port_setting,
    store_setting,
)
from .stores import open_private_output, out_option


def _validate_moderator_name(name: str) -> str:
    if not (name.isprintable() and any(char.isalnum() for char in name)):
        raise InputError("a moderator's name must contain a letter or a digit, and no control characters")
    return validate_id(name.strip(), "a moderator's name")


@click.command()
@click.option("--name", help="The moderator. The audit trail records this name, and `revoke-sign-in` takes it.")
@build_setting_option("--url", show_default="from --host and --port", help="The server, as the moderator reaches it.")
@host_setting
@port_setting
def console_link(name: str | None, url: str | None, host: str, port: int) -> None:
    """Print a link that signs one browser in to the console.

    It works once, within an hour. It is signed with the server's token, so run this as the server's user, or with the
    same ERISK_EDGE_TOKEN.
    """
    if url is None and port == 0:
        raise InputError("port 0 does not identify the server: give --url or --port, as the server printed it")
    url = build_server_url(host, port) if url is None else url
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and not (parts.query or parts.fragment)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("--url must be the server's address, such as https://risk.example.org")
    name = None if name is None else _validate_moderator_name(name)
    signer = CredentialSigner(load_token(get_data_directory(), create=False).secret)
    click.echo(signer.build_login_link(url.rstrip("/").removesuffix("/console"), name))


@click.command()
@store_setting
def list_sign_ins(store: str) -> None:
    """List the browsers that are signed in to the console."""
    from tabulate import tabulate

    with StoreClient(store) as client:
        sessions = SessionRegistry(client.store).list_sessions()
    rows = [(item.id, item.name, f"{datetime.fromtimestamp(item.created, UTC):%Y-%m-%d %H:%M}") for item in sessions]
    headers = "ID", "Moderator", "Signed in (UTC)"
    click.echo(
        tabulate(rows, headers, missingval="(unnamed)", disable_numparse=True) if rows else "Nobody is signed in."
    )


@click.command()
@click.argument("name_or_id")
@store_setting
def revoke_sign_in(name_or_id: str, store: str) -> None:
    """Sign out one moderator by name, or one browser by its ID in `list-sign-ins`, on every server.

    A name also voids that moderator's unused links. A link made afterwards works.
    """
    name_or_id = _validate_moderator_name(name_or_id)
    with StoreClient(store) as client:
        sessions = SessionRegistry(client.store)
        count = int(sessions.end_session(name_or_id)) or sessions.revoke_moderator(name_or_id)
    if not count:
        raise InputError(f"nobody is signed in as {name_or_id!r}: see `list-sign-ins`. Its unused links are now void")
    click.echo(f"Sign-ins revoked: {count:,}")


def _iter_rows(labels: dict[str, Label], chat: Path | None, reading: ReadOptions) -> Iterator[Mapping[str, object]]:
    if chat is None:
        yield from ({"subject": subject, "label": label} for subject, label in labels.items())
        return
    for message in read_messages(chat, reading):
        if label := labels.get(message.subject):
            text = replace_surrogates(message.text)
            yield {"subject": message.subject, "text": text, "time": message.time, "label": label}


@click.command()
@click.argument("chat", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--unalerted", is_flag=True, help="Also label those who never alerted, as having no risk.")
@out_option
@store_setting
@add_reading_options
def export_labels(chat: Path | None, unalerted: bool, out: Path | None, store: str, reading: ReadOptions) -> None:
    """Write the moderators' reviews as labels, in JSON Lines.

    The store holds no conversations, so give CHAT, your community's own export in any format that `score` reads.
    The result has the reviewed subjects' messages with their labels, ready for `train`. Without CHAT it is a gold
    file, of labels alone.

    \b
      erisk-edge export-labels result.json --unalerted --out corpus.jsonl
      erisk-edge train corpus.jsonl --thresholds-only --out our-model
    """
    with StoreClient(store) as client:
        labels, risks = derive_labels(client.export(), unalerted), [risk.name for risk in client.manifest.risks]
    if not labels:
        raise InputError("no subject has been fully reviewed yet: confirm or dismiss their alerts in the console")
    written = set()
    with open_private_output(out) as file:
        for row in _iter_rows(labels, chat, reading):
            written.add(row["subject"])
            file.write(to_json(row) + b"\n")
        if not written:
            raise InputError(f"no reviewed subject is in {chat}: choose the column of ids with --column subject=NAME")
    counts = Counter(name for subject, label in labels.items() if subject in written for name in label)
    summary = ", ".join(f"{name} {counts[name]:,}" for name in dict.fromkeys([*risks, *NO_RISK, *counts]))
    click.echo(f"Subjects labelled: {len(written):,} ({summary})", err=True)
    if absent_count := len(labels) - len(written):
        reading.notify(f"left out, because {chat} has no message of theirs: {absent_count:,} of the labelled subjects")
    if missing := [risk for risk in risks if not counts[risk]]:
        reading.notify(f"nobody has the label {' or '.join(missing)}: without --thresholds-only, train will drop it")
