"""The worklist's rows."""

from sqlalchemy import BigInteger, Column, Double, Index, Table, Text

from nearcase.runtime.database.schema import JsonText, Serial, UtcTime, added, key, metadata, required

summaries = Table(
    "summaries",
    metadata,
    key("site"),
    key("model"),
    key("patient_id"),
    # Ranks are negated, so that both databases walk one ascending index and put the unranked last.
    required("risk_rank", Double),
    required("rise_rank", Double),
    required("summary", JsonText),
    # The `summary_round` that made the row as it is.
    added("changed_in", BigInteger, "0"),
    added("caseless_id", Text, ""),
    Index("summaries_by_change", "site", "model", "changed_in"),
    Index("summaries_by_risk", "site", "model", "risk_rank", "patient_id"),
    Index("summaries_by_rise", "site", "model", "rise_rank", "patient_id"),
)


# Where a patient stood until their summary changed, so that a list's later pages keep its first page's order.
former_ranks = Table(
    "former_ranks",
    metadata,
    key("site"),
    key("model"),
    key("patient_id"),
    key("changed_in", BigInteger),
    required("risk_rank", Double),
    required("rise_rank", Double),
    Index("former_ranks_by_change", "site", "model", "changed_in"),
)


# Patients whose summary is out of date, once for each cause. A score pays for the worklist with a row here.
pending_summaries = Table(
    "pending_summaries",
    metadata,
    key("seq", Serial),
    required("site"),
    required("model"),
    required("patient_id"),
    Column("queued_at", UtcTime),
    # The risk or number of the score that queued it, if one did.
    Column("level", Double),
    Index("pending_by_arrival", "site", "model", "seq"),
)
