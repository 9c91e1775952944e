"""The addresses that an operator has registered, and the events that have yet to reach them."""

from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text

from nearcase.runtime.database.schema import JsonText, UtcTime, added, key, metadata, required

receivers = Table(
    "webhook_receivers",
    metadata,
    key("id"),
    required("site", Text, ForeignKey("sites.name")),
    # Null for every model.
    Column("model", Text),
    required("url"),
    required("event_types", JsonText),
    required("secret"),
    # After a rotation, it signs beside the new one for a while.
    Column("former_secret", Text),
    Column("rotated_at", UtcTime),
    Column("disabled_at", UtcTime),
    required("created_at", UtcTime),
)

# The outbox. A row is written in the commit that causes its event, and deleted once it is delivered.
deliveries = Table(
    "webhook_deliveries",
    metadata,
    key("id"),
    required("receiver"),
    required("site"),
    required("model"),
    Column("patient_id", Text),
    required("score_id"),
    required("type"),
    required("details", JsonText),
    required("created_at", UtcTime),
    # Null once its retries are used up.
    Column("due_at", UtcTime),
    added("attempts", Integer, "0"),
    Column("last_failure", Text),
    Index("deliveries_by_due", "receiver", "due_at"),
    Index("deliveries_by_patient", "site", "patient_id"),
)
