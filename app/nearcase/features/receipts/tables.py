"""Stored scores."""

from sqlalchemy import Column, Index, Table, Text

from nearcase.runtime.database.schema import JsonText, Serial, UtcTime, key, metadata, required

scores = Table(
    "scores",
    metadata,
    key("seq", Serial),
    required("id", unique=True),
    required("site"),
    required("model"),
    # Whom the score is filed under. A merge changes it; the receipt keeps the identifier as it was sent.
    Column("patient_id", Text),
    required("observed_at", UtcTime),
    required("receipt", JsonText),
    Column("retracted_at", UtcTime),
    Index("scores_by_patient", "site", "patient_id", "model", "observed_at", "seq"),
    Index("scores_by_arrival", "site", "model", "seq"),
)
