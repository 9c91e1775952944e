"""Each patient's row, and what takes a patient off the worklist."""

from sqlalchemy import BigInteger, Column, Double, Index, Table, Text, text

from nearcase.runtime.database.schema import Serial, UtcTime, key, metadata, required


def _ranking(name: str, column: str) -> Index:
    """Being partial, it is never mistaken by a planner for a way to find one patient."""
    is_ranked = text(f"{column} IS NOT NULL")
    columns = "site", "model", column, "patient_id"
    return Index(name, *columns, sqlite_where=is_ranked, postgresql_where=is_ranked)


# Written in the commit of whatever changes the patient's visits. It can always be rebuilt from them.
summaries = Table(
    "summaries",
    metadata,
    key("site"),
    key("model"),
    key("patient_id"),
    required("version", BigInteger),
    # That of the model which made the row. Under any other, the row is stale.
    required("fingerprint"),
    required("caseless_id"),
    # The worst patient has the lowest. These and the rest are null once every visit is retracted.
    Column("risk_rank", Double),
    Column("rise_rank", Double),
    Column("last_seen", UtcTime),
    Column("summary", Text),
    Column("checkpoint", Text),
    _ranking("summaries_by_risk", "risk_rank"),
    _ranking("summaries_by_rise", "rise_rank"),
)

# Where a patient stood before each change, so that a list's later pages keep its first page's order.
rank_changes = Table(
    "rank_changes",
    metadata,
    key("seq", Serial),
    required("site"),
    required("model"),
    required("patient_id"),
    Column("risk_rank", Double),
    Column("rise_rank", Double),
    required("changed_at", UtcTime),
)

# A death, or a model's event.
endpoints = Table(
    "endpoints",
    metadata,
    key("site"),
    key("patient_id"),
    # Empty for a death, which holds for every model.
    key("model"),
    # The score whose outcome it is or, for a death, the identifier that it was reported under.
    key("source"),
    # It takes the patient off the list unless they have a visit after this.
    required("ends_visits_until", UtcTime),
)
