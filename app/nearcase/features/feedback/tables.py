"""Responses to cards."""

from sqlalchemy import Column, ForeignKey, Index, Table, Text, UniqueConstraint

from nearcase.runtime.database.schema import Serial, UtcTime, key, metadata, required

# What clinicians did with CDS Hooks cards. It reaches a patient only through the score.
feedback = Table(
    "feedback",
    metadata,
    key("seq", Serial),
    required("site"),
    required("model"),
    required("score_id", Text, ForeignKey("scores.id", ondelete="CASCADE")),
    required("outcome"),
    required("at", UtcTime),
    Column("reason", Text),
    Column("comment", Text),
    UniqueConstraint("score_id", "outcome", "at"),
    Index("feedback_by_arrival", "site", "model", "seq"),
)
