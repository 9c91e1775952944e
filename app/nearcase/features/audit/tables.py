"""The audit trail."""

from sqlalchemy import BigInteger, Column, Index, Table, Text, text

from nearcase.runtime.database.schema import Serial, UtcTime, key, metadata, required

# The sets of patients that bulk reads have shown. Reads of the same patients share one.
shown_lists = Table(
    "shown_lists",
    metadata,
    key("id", Serial),
    # Of the site and the identifiers. Null once one of them is erased.
    Column("digest", Text),
    Index("shown_lists_by_digest", "digest"),
)


shown_patients = Table(
    "shown_patients",
    metadata,
    key("list_id", BigInteger),
    key("patient_id"),
    required("site"),
    Index("shown_by_patient", "site", "patient_id"),
)


_IS_BULK_READ = text("shown IS NOT NULL")


entries = Table(
    "audit",
    metadata,
    key("seq", Serial),
    required("site"),
    required("at", UtcTime),
    required("key_id"),
    required("action"),
    Column("model", Text),
    Column("patient_id", Text),
    Column("detail", Text),
    # For a read of several patients, the list of them.
    Column("shown", BigInteger),
    Index("audit_by_list", "shown", "seq", sqlite_where=_IS_BULK_READ, postgresql_where=_IS_BULK_READ),
    Index("audit_by_arrival", "site", "seq"),
    Index("audit_by_patient", "site", "patient_id", "seq"),
)
