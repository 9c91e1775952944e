"""Recorded outcomes."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Table, Text

from nearcase.runtime.database.schema import JsonText, UtcTime, added, key, metadata, required

outcomes = Table(
    "outcomes",
    metadata,
    key("score_id", Text, ForeignKey("scores.id", ondelete="CASCADE")),
    required("outcome", JsonText),
    required("model_version"),
    Column("outcome_at", UtcTime),
    # When it was first sent, and when last. Without the second, the first stands for both.
    required("recorded_at", UtcTime),
    Column("sent_at", UtcTime),
    added("site", Text, ""),
    added("model", Text, ""),
    # The `outcome_round` that made the row as it is.
    added("changed_in", BigInteger, "0"),
    Index("outcomes_by_change", "site", "model", "changed_in"),
)
