"""The store that SQLite and PostgreSQL share: its bundle, subjects and alerts."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from ..errors import BundleError, StoreError
from ..inference.bundle import MANIFEST, Bundle
from ..logs import log
from ..results import PRIORITIES, Alert, AlertOrder, Backlog, Status, SubjectSummary
from ..subject import Subject
from .base import PAGE_SIZE, AlertQuery, Store, add_subject_fields, build_search_key, create_subject
from .connection import Mode
from .records import SubjectHeader, build_damaged_alert, decode_manifest, decode_record, decode_subject, encode_record
from .schema import ALERT_COLUMNS, build_alert_row, check_format, create_schema, get_format, migrate_schema
from .sql_tables import OutboxTable, ValueTable

_NO_LIMIT = 2**63 - 1
_ORDER_CLAUSES: dict[AlertOrder, str] = {
    "urgency": "priority, number",
    "newest": "number DESC",
    "verdict_time": "reviewed_at DESC, number DESC",
    "reviewer": "reviewed_by, reviewed_at DESC, number DESC",
}
_SUBJECT_TABLES = ("erisk_alerts", "erisk_outbox", "erisk_search", "erisk_message_ids", "erisk_values")


class SqlStore(OutboxTable, ValueTable, Store):
    def __init__(self, name: str, create: bool, raw: bool) -> None:
        super().__init__(name)
        self.model_id: str | None = None
        self._registered_model_id: str | None = None
        self._revision: int | None = None
        self._damaged_subject_ids: set[str] = set()
        self._damaged_alert_ids: set[str] = set()
        self._record = f"CAST(record AS {self.DIALECT['bytes']})"  # SQLite lets a damaged value have any type
        try:
            with self._lock_connection():
                self._open_connection(create, read_only=raw and not create)
            if not raw:
                with self.open_transaction("maintenance"):
                    if create and not self.has_tables():
                        create_schema(self)
                    migrate_schema(self)
                    self._refresh_metadata()
        except BaseException:
            self.close()
            raise

    def _lock_subjects(self, subject_ids: list[str]) -> None:
        """Lock subjects that may not exist yet. May insert rows whose `last_seen` is 0 and whose record is empty."""

    def _refresh_metadata(self) -> None:
        """Another process may have migrated the store, or switched its model or thresholds."""
        query = "SELECT format, model, revision, erasure_count FROM erisk_store"
        [(store_format, model_id, revision, self.erasure_count)] = self.execute_query(query)
        check_format(self.name, store_format)
        if self._registered_model_id not in (None, model_id):
            raise StoreError(f"{self.name} was switched to another model: restart this process to use it")
        if revision != self._revision:
            [(self.hash_key, content)] = self.execute_query("SELECT hash_key, manifest FROM erisk_store")
            self.manifest, self.model_id, self._revision = decode_manifest(content, model_id), model_id, revision

    @contextmanager
    def _open_checked_transaction(self, mode: Mode) -> Iterator[None]:
        with self.open_transaction(mode):
            if mode == "maintenance":
                self.lock_store()
            self._refresh_metadata()
            yield

    def __enter__(self) -> Self:
        (transaction := self._open_checked_transaction("write")).__enter__()
        self._transaction = transaction  # only the thread that holds the lock gets here
        return self

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None:
        self._transaction.__exit__(error_type, error, traceback)

    def begin_read_transaction(self) -> Any:
        return self._open_checked_transaction("read")

    def begin_exclusive_transaction(self) -> Any:
        """Open a transaction that excludes all other writers, in every process."""
        return self._open_checked_transaction("maintenance")

    def get_bundle(self) -> Bundle:
        """Raise BundleError if the stored files are missing or damaged."""
        query = f"SELECT name, CAST(content AS {self.DIALECT['bytes']}) FROM erisk_bundle"
        return Bundle(dict(self.execute_query(query)), f"the model in {self.name}")

    def register_bundle(self, bundle: Bundle) -> bool:
        # If several processes open a new store, one locks the row and the others then read its bundle ID.
        if self.execute_query(f"SELECT 1 FROM erisk_store WHERE model IS NULL {self.DIALECT['for_update']}"):
            self.replace_bundle(bundle)
        self._refresh_metadata()
        if self.model_id != bundle.id:
            return False
        self._registered_model_id, self.manifest = bundle.id, bundle.manifest  # its thresholds apply until a switch
        return True

    def replace_bundle(self, bundle: Bundle) -> None:
        self.execute_query("DELETE FROM erisk_bundle")
        self.execute_many("INSERT INTO erisk_bundle VALUES (?, ?)", list(bundle.files.items()))
        statement = "UPDATE erisk_store SET model = ?, manifest = ?, revision = revision + 1"
        self.execute_query(statement, bundle.id, bundle.files[MANIFEST])

    def _report_damage(self, reported_ids: set[str], record_id: str, kind: str) -> None:
        if record_id not in reported_ids:  # the ID is not logged: a subject's is personal data
            reported_ids.add(record_id)
            log.error("%s has a damaged %s record: `erisk-edge backup` lists the damaged records", self.name, kind)

    def _replace_damaged_subject(self, subject_id: str, last_seen: float) -> Subject:
        self._report_damage(self._damaged_subject_ids, subject_id, "subject")
        subject = create_subject(self.manifest)
        # Positions must keep increasing, or a stale review could pass the version check.
        positions = [max(alert.position, alert.version) for alert in self.get_subject_alerts([subject_id])]
        subject.messages_seen = subject.restarted_at = max(positions, default=0)
        subject.last_seen, subject.damaged = last_seen, True
        return subject

    def load_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        lock = "" if self._mode == "read" else self.DIALECT["for_update"]
        query = f"SELECT name, last_seen, {self._record} FROM erisk_subjects WHERE name IN ({{}}) ORDER BY name {lock}"
        return {
            subject_id: decode_subject(record, self.manifest) or self._replace_damaged_subject(subject_id, last_seen)
            for subject_id, last_seen, record in self.execute_for_ids(subject_ids, query)
            if record or last_seen
        }

    def load_or_create_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        self._lock_subjects(sorted(subject_ids))
        stored = self.load_subjects(subject_ids)
        return {key: stored.get(key) or create_subject(self.manifest) for key in subject_ids}

    def save_subjects(self, subjects: Mapping[str, Subject]) -> None:
        self.execute_many(
            "INSERT INTO erisk_subjects VALUES (?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET last_seen = excluded.last_seen, record = excluded.record",
            [(key, subject.last_seen, encode_record(subject)) for key, subject in subjects.items()],
        )
        if self._damaged_subject_ids:
            self._damaged_subject_ids.difference_update(subjects)

    def index_subjects(self, subjects: Mapping[str, Subject]) -> None:
        self.execute_many(
            "INSERT INTO erisk_search VALUES (?, ?) "
            "ON CONFLICT (subject) DO UPDATE SET search_key = excluded.search_key",
            [(key, build_search_key(key, subject.display_name)) for key, subject in subjects.items()],
        )

    def get_subject_page(self, after_id: str) -> dict[str, float]:
        """Return `last_seen` for the page of subject IDs that follows `after_id`."""
        query = "SELECT name, last_seen FROM erisk_subjects WHERE name > ? ORDER BY name LIMIT ?"
        return dict(self.execute_query(query, after_id, PAGE_SIZE))

    def iter_subject_pages(self) -> Iterator[dict[str, float]]:
        page: dict[str, float] = {}
        while True:
            with self.begin_read_transaction():
                page = self.get_subject_page(max(page, default=""))
            if not page:
                return
            yield page

    def _load_headers(self, subject_ids: Collection[str]) -> dict[str, SubjectHeader]:
        query = f"SELECT name, {self._record} FROM erisk_subjects WHERE name IN ({{}})"
        records = dict(self.execute_for_ids(subject_ids, query))
        return {key: decode_record(records.get(key, b""), SubjectHeader) or SubjectHeader() for key in subject_ids}

    def _build_search_query(self) -> str:
        return f"SELECT subject FROM erisk_search WHERE {self.DIALECT['find']}(search_key, ?) > 0"

    def find_subjects(self, search: str, limit: int) -> list[SubjectSummary]:
        rows = self.execute_query(f"{self._build_search_query()} ORDER BY subject LIMIT ?", search, limit)
        headers = self._load_headers([subject_id for (subject_id,) in rows])
        return [SubjectSummary(key, header.display_name, header.messages_seen) for key, header in headers.items()]

    def erase_subjects(self, subject_ids: Collection[str]) -> None:
        deleted_rows = self.execute_for_ids(subject_ids, "DELETE FROM erisk_subjects WHERE name IN ({}) RETURNING 1")
        if self._damaged_alert_ids:
            self._damaged_alert_ids.difference_update(alert.id for alert in self.get_subject_alerts(subject_ids))
        self._damaged_subject_ids.difference_update(subject_ids)
        for table in _SUBJECT_TABLES:
            deleted_rows += self.execute_for_ids(
                subject_ids, f"DELETE FROM {table} WHERE subject IN ({{}}) RETURNING 1"
            )
        if deleted_rows:
            self.execute_query("UPDATE erisk_store SET erasure_count = erasure_count + 1")

    def get_archived_ids(self, subject_id: str, id_hashes: Collection[bytes]) -> list[tuple[bytes, bytes]]:
        query = "SELECT id_hash, digest FROM erisk_message_ids WHERE subject = ? AND id_hash IN ({})"
        return self.execute_for_ids(id_hashes, query, subject_id)

    def archive_ids(self, subject_id: str, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        rows = [(subject_id, *pair) for pair in pairs]
        self.execute_many("INSERT INTO erisk_message_ids VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def _build_alert_query(self, clauses: str) -> str:
        return f"SELECT id, subject, risk, status, priority, {self._record} FROM erisk_alerts {clauses}"

    def _decode_alerts(self, rows: list[Any]) -> list[Alert]:
        headers, alerts = self._load_headers({row[1] for row in rows}), []
        for *columns, record in rows:
            alert = decode_record(record, Alert)
            if alert is None or [alert.id, alert.subject, alert.risk, alert.status] != columns[:4]:
                self._report_damage(self._damaged_alert_ids, columns[0], "alert")
                alert = build_damaged_alert(*columns)
            header = headers[alert.subject]
            alerts.append(add_subject_fields(alert, header.display_name, header.messages_seen))
        return alerts

    def get_alert(self, alert_id: str) -> Alert | None:
        rows = self.execute_query(self._build_alert_query("WHERE id = ?"), alert_id)
        return self._decode_alerts(rows)[0] if rows else None

    def get_subject_alerts(self, subject_ids: Collection[str], status: Status | None = None) -> list[Alert]:
        rows = self.execute_for_ids(subject_ids, self._build_alert_query("WHERE subject IN ({}) ORDER BY number"))
        return self._decode_alerts([row for row in rows if status in (None, row[3])])

    def _build_alert_filter(self, query: AlertQuery) -> tuple[str, list[object]]:
        conditions = ["status <> 'open'" if query.closed else "TRUE"]  # a literal, as in the partial indexes
        values: list[object] = []
        if query.status:
            conditions.append("status = ?")
            values.append(query.status)
        if query.urgency:
            conditions.append("priority = ?")
            values.append(PRIORITIES[query.urgency])
        if query.search:
            conditions.append(f"({self.DIALECT['find']}(url_key, ?) > 0 OR subject IN ({self._build_search_query()}))")
            values += [query.search] * 2
        return "WHERE " + " AND ".join(conditions), values

    def list_alerts(self, query: AlertQuery, order: AlertOrder, limit: int | None, offset: int) -> list[Alert]:
        condition, values = self._build_alert_filter(query)
        order_clause = f"ORDER BY {_ORDER_CLAUSES[order]}"
        page = f"SELECT number FROM erisk_alerts {condition} {order_clause} LIMIT ? OFFSET ?"  # reads only an index
        statement = self._build_alert_query(f"WHERE number IN ({page}) {order_clause}")
        return self._decode_alerts(
            self.execute_query(statement, *values, _NO_LIMIT if limit is None else limit, offset)
        )

    def count_alerts(self, query: AlertQuery) -> int:
        condition, values = self._build_alert_filter(query)
        return self.execute_query(f"SELECT count(*) FROM erisk_alerts {condition}", *values)[0][0]

    def save_alerts(self, alerts: Iterable[Alert]) -> None:
        rows = [build_alert_row(alert) for alert in alerts]
        self.execute_many(
            f"INSERT INTO erisk_alerts ({ALERT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
            "DO UPDATE SET status = excluded.status, priority = excluded.priority, reviewed_at = excluded.reviewed_at, "
            "reviewed_by = excluded.reviewed_by, url_key = excluded.url_key, record = excluded.record",
            rows,
        )
        self._damaged_alert_ids.difference_update(row[0] for row in rows)

    def get_backlog(self) -> Backlog:
        by_risk, by_priority = Counter[str](), Counter[int]()
        query = "SELECT risk, priority, count(*) FROM erisk_alerts WHERE status = 'open' GROUP BY priority, risk"
        for risk, priority, count in self.execute_query(query):
            by_risk[risk] += count
            by_priority[priority] += count
        [(outbox_count,)] = self.execute_query("SELECT count(*) FROM erisk_outbox")
        by_urgency = {urgency: by_priority[priority] for urgency, priority in PRIORITIES.items()}
        damaged_count = len(self._damaged_subject_ids) + len(self._damaged_alert_ids)
        return Backlog(dict(by_risk), outbox_count, by_urgency, damaged_count)

    def find_damaged_records(self) -> list[str]:
        """Also works on a store of an older format that was opened with `raw`."""
        get_format(self)
        [(model_id,)] = self.execute_query("SELECT model FROM erisk_store")
        descriptions = []
        try:
            manifest = self.get_bundle().manifest
        except BundleError:
            manifest = decode_manifest(None, model_id)
            descriptions += ["the model bundle"] if model_id else []
        for page in self.iter_table_pages("erisk_subjects", "name", f"name, {self._record}"):
            descriptions += [f"subject {key!r}" for key, record in page if not decode_subject(record, manifest)]
        for page in self.iter_table_pages("erisk_alerts", "number", f"id, {self._record}"):
            descriptions += [f"alert {key!r}" for key, record in page if not decode_record(record, Alert)]
        return descriptions
