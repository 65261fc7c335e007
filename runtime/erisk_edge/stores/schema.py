"""The tables of each store format, and the migrations between them. docs/store-format.md describes them."""

import os

from msgspec.structs import replace

from ..errors import StoreError
from ..inference.bundle import MANIFEST
from ..results import PRIORITIES, Alert, Status, Urgency
from .base import build_search_key, fold_search_text
from .connection import SqlConnection
from .records import decode_manifest, decode_record, encode_record

FORMAT = 2
_FORMAT_1 = """
CREATE TABLE erisk_store (format INTEGER NOT NULL, model TEXT, unscrubbed INTEGER NOT NULL DEFAULT 0);
CREATE TABLE erisk_bundle (name TEXT PRIMARY KEY, content {bytes} NOT NULL);
CREATE TABLE erisk_subjects (name {name} PRIMARY KEY, last_seen DOUBLE PRECISION NOT NULL, record {bytes} NOT NULL);
CREATE TABLE erisk_alerts (
    number {serial} PRIMARY KEY, id TEXT NOT NULL UNIQUE, subject {name} NOT NULL, risk TEXT NOT NULL,
    status TEXT NOT NULL, record {bytes} NOT NULL
);
CREATE INDEX erisk_alerts_by_subject ON erisk_alerts (subject);
CREATE UNIQUE INDEX erisk_one_open_alert ON erisk_alerts (subject, risk) WHERE status = 'open';
CREATE TABLE erisk_outbox (
    id TEXT PRIMARY KEY, subject {name} NOT NULL, due DOUBLE PRECISION NOT NULL, attempts INTEGER NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX erisk_outbox_by_due ON erisk_outbox (due);
INSERT INTO erisk_store (format) VALUES (1)
"""
_FORMAT_2_CHANGES = """
ALTER TABLE erisk_store ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE erisk_store RENAME COLUMN unscrubbed TO erasure_count;
ALTER TABLE erisk_store ADD COLUMN purged_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE erisk_store ADD COLUMN hash_key {bytes};
ALTER TABLE erisk_store ADD COLUMN manifest {bytes};
ALTER TABLE erisk_alerts ADD COLUMN priority INTEGER NOT NULL DEFAULT 2;
ALTER TABLE erisk_alerts ADD COLUMN reviewed_at DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE erisk_alerts ADD COLUMN reviewed_by {name} NOT NULL DEFAULT '';
ALTER TABLE erisk_alerts ADD COLUMN url_key TEXT NOT NULL DEFAULT '';
CREATE INDEX erisk_alerts_by_priority ON erisk_alerts (status, priority, number, risk);
CREATE INDEX erisk_alerts_by_verdict_time ON erisk_alerts (reviewed_at, number) WHERE status <> 'open';
CREATE INDEX erisk_alerts_by_reviewer ON erisk_alerts (reviewed_by, reviewed_at DESC, number DESC)
    WHERE status <> 'open';
CREATE TABLE erisk_search (subject {name} PRIMARY KEY, search_key TEXT NOT NULL) {clustered};
CREATE TABLE erisk_message_ids (
    subject {name} NOT NULL, id_hash {bytes} NOT NULL, digest {bytes} NOT NULL, PRIMARY KEY (subject, id_hash, digest)
) {clustered};
CREATE TABLE erisk_values (
    name {name} PRIMARY KEY, content {bytes} NOT NULL, subject {name} NOT NULL, expires DOUBLE PRECISION
);
CREATE INDEX erisk_values_by_subject ON erisk_values (subject);
CREATE INDEX erisk_values_by_expiry ON erisk_values (expires) WHERE expires IS NOT NULL;
CREATE TABLE erisk_outbox_2 (
    number {serial} PRIMARY KEY, id TEXT NOT NULL UNIQUE, subject {name} NOT NULL, due DOUBLE PRECISION NOT NULL,
    attempts INTEGER NOT NULL, body {bytes} NOT NULL, destination {name} NOT NULL, priority INTEGER NOT NULL,
    scheduled DOUBLE PRECISION NOT NULL, error TEXT NOT NULL
);
INSERT INTO erisk_outbox_2 (id, subject, due, attempts, body, destination, priority, scheduled, error)
    SELECT id, subject, 0, attempts, body, 'webhook', 1, 0, '' FROM erisk_outbox ORDER BY erisk_outbox.due;
DROP TABLE erisk_outbox;
ALTER TABLE erisk_outbox_2 RENAME TO erisk_outbox;
CREATE INDEX erisk_outbox_by_priority ON erisk_outbox (destination, priority, due, scheduled);
CREATE INDEX erisk_outbox_by_subject ON erisk_outbox (subject);
UPDATE erisk_store SET format = 2
"""
OUTBOX_COLUMNS = "id, subject, due, attempts, body, destination, priority, scheduled, error"
ALERT_COLUMNS = "id, subject, risk, status, url_key, priority, reviewed_at, reviewed_by, record"
_SHARED_TABLES = {"erisk_bundle": ("name", "name, content"), "erisk_subjects": ("name", "name, last_seen, record")}
TABLES = {  # by format and table: the pagination key and the columns to copy
    1: _SHARED_TABLES
    | {
        "erisk_store": ("format", "format, model"),
        "erisk_alerts": ("number", "id, subject, risk, status, record"),
        "erisk_outbox": ("id", "id, subject, due, attempts, body"),
    },
    2: _SHARED_TABLES
    | {
        "erisk_store": ("format", "format, model, revision, hash_key, manifest"),
        "erisk_alerts": ("number", ALERT_COLUMNS),
        "erisk_outbox": ("number", OUTBOX_COLUMNS),
        "erisk_search": ("subject", "subject, search_key"),
        "erisk_message_ids": ("subject, id_hash, digest", "subject, id_hash, digest"),
        "erisk_values": ("name", "name, content, subject, expires"),
    },
}


def _execute_script(connection: SqlConnection, script: str) -> None:
    for statement in script.format_map(connection.DIALECT).split(";"):
        connection.execute_query(statement)


def check_format(store_name: str, store_format: int) -> None:
    if store_format > FORMAT:
        raise StoreError(f"{store_name} has format {store_format} and this release reads {FORMAT}: upgrade erisk-edge")


def get_format(connection: SqlConnection) -> int:
    rows = connection.execute_query("SELECT format FROM erisk_store") if connection.has_tables() else []
    if not rows:
        raise StoreError(f"there is no store at {connection.name}")
    check_format(connection.name, rows[0][0])
    return rows[0][0]


def create_schema(connection: SqlConnection, store_format: int = FORMAT) -> None:
    _execute_script(connection, _FORMAT_1)
    if store_format > 1:
        migrate_schema(connection)


def build_alert_row(alert: Alert) -> tuple[object, ...]:
    """Return the values of ALERT_COLUMNS."""
    verdict = alert.reviewed_at.timestamp() if alert.reviewed_at else 0.0, alert.reviewed_by or ""
    record = encode_record(replace(alert, display_name=None))  # read from the subject, so no former name is retained
    url_key = fold_search_text(alert.url or "")
    return alert.id, alert.subject, alert.risk, alert.status, url_key, PRIORITIES[alert.urgency], *verdict, record


def _migrate_alert(alert: Alert, urgency: Urgency) -> Alert:
    reviews = []
    previous_status: Status = "open"
    for review in alert.reviews:
        if review.status == previous_status and review.note:
            review = replace(review, action="note")
        else:
            alert = replace(alert, reviewed_at=review.time, reviewed_by=review.reviewer)
        reviews.append(review)
        previous_status = review.status
    raise_count = max(len(alert.evidence), 1 + (alert.created != alert.updated))  # a lower bound
    return replace(alert, urgency=urgency, reviews=reviews, raise_count=raise_count, version=alert.position + 1)


def migrate_schema(connection: SqlConnection) -> None:
    """Migrate an older format to FORMAT, within the caller's transaction."""
    if get_format(connection) == FORMAT:
        return
    connection.lock_store()
    _execute_script(connection, _FORMAT_2_CHANGES)
    binary = connection.DIALECT["bytes"]
    manifest_query = f"SELECT CAST(content AS {binary}) FROM erisk_bundle WHERE name = '{MANIFEST}'"
    connection.execute_query(f"UPDATE erisk_store SET hash_key = ?, manifest = ({manifest_query})", os.urandom(32))
    manifest = decode_manifest(*connection.execute_query("SELECT manifest, model FROM erisk_store")[0])
    # "suicide" may have been raised by an earlier model than the stored one.
    is_acute = {"suicide": True} | {risk.name: risk.acute for risk in manifest.risks}
    for page in connection.iter_table_pages("erisk_alerts", "number", f"id, risk, CAST(record AS {binary})"):
        rows = []
        for alert_id, risk, record in page:
            urgency: Urgency = "acute" if is_acute.get(risk) else "routine"
            if alert := decode_record(record, Alert):
                rows.append((*build_alert_row(_migrate_alert(alert, urgency))[-4:], alert_id))
            else:
                rows.append((PRIORITIES[urgency], 0.0, "", record, alert_id))
        connection.execute_many(
            "UPDATE erisk_alerts SET priority = ?, reviewed_at = ?, reviewed_by = ?, record = ? WHERE id = ?", rows
        )
    for page in connection.iter_table_pages("erisk_subjects", "name", "name"):
        rows = [(subject_id, build_search_key(subject_id, None)) for (subject_id,) in page]
        connection.execute_many("INSERT INTO erisk_search VALUES (?, ?)", rows)
