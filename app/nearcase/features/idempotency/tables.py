"""Stored replies, and the patients whom each shows."""

from sqlalchemy import Index, Integer, Table

from nearcase.runtime.database.schema import UtcTime, key, metadata, required

replies = Table(
    "replies",
    metadata,
    key("site"),
    key("key_digest"),
    required("status", Integer),
    required("media_type"),
    # Both are emptied when a patient in the reply is erased.
    required("request_digest"),
    required("body"),
    required("created_at", UtcTime),
    Index("replies_by_age", "created_at"),
)


reply_patients = Table(
    "reply_patients",
    metadata,
    key("site"),
    key("key_digest"),
    key("patient_id"),
    Index("replies_by_patient", "site", "patient_id"),
)
