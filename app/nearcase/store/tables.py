"""The schema, in column types that behave alike on SQLite and PostgreSQL.

migrations/ builds it, and a test holds the two together. Sites and model versions are never deleted, so the
tables that every score writes to name them without foreign keys, which PostgreSQL would check row by row.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    select,
    text,
)
from sqlalchemy.types import TypeEngine

# SQLite counts up by itself only in a column of exactly the type INTEGER, which has 64 bits there.
Serial = BigInteger().with_variant(Integer(), "sqlite")
metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_N_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
    }
)


class UtcTime(TypeDecorator[datetime]):
    """A moment that comes back in UTC. SQLite has no such type, so there it is ISO 8601 text, which sorts."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(Text() if dialect.name == "sqlite" else DateTime(timezone=True))

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | str | None:
        if value is None or dialect.name != "sqlite":
            return value
        return value.astimezone(UTC).isoformat()

    def process_result_value(self, value: datetime | str | None, dialect: Dialect) -> datetime | None:
        if isinstance(value, str):
            return datetime.fromisoformat(value)
        return None if value is None else value.astimezone(UTC)


def as_json(value: object) -> str:
    return orjson.dumps(value, default=_as_plain_tuple).decode()


def _as_plain_tuple(value: object) -> tuple[object, ...]:
    """orjson takes no named tuple by itself."""
    if not isinstance(value, tuple):
        raise TypeError
    return tuple(value)


class JsonText(TypeDecorator[Any]):
    """JSON kept as the text that was written. A column of type JSON on SQLite turns 1.0 into an integer."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return as_json(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else orjson.loads(value)


@dataclass(frozen=True, slots=True)
class Scope:
    """One site's use of one model: what nearly every query is confined to."""

    site: str
    model: str

    def of(self, table: Table) -> ColumnElement[bool]:
        return (table.c.site == self.site) & (table.c.model == self.model)


def _required(name: str, kind: Any = Text, *constraints: ForeignKey, unique: bool = False) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False, unique=unique)


def _key(name: str, kind: Any = Text, *constraints: ForeignKey) -> Column[Any]:
    return Column(name, kind, *constraints, primary_key=True)


def _added(name: str, kind: Any, default: str) -> Column[Any]:
    """A required column that came after its table, which SQLite adds only with a default."""
    return Column(name, kind, nullable=False, server_default=default)


def _staged_by_batches(table: str) -> tuple[Column[int], Index]:
    """The column that names a row's batch. The row does not count while that is in `open_batches`."""
    staged = text("batch IS NOT NULL")
    index = Index(f"{table}_by_batch", "batch", sqlite_where=staged, postgresql_where=staged)
    return Column("batch", BigInteger), index


# One row. Every change to what servers cache raises `value`.
generation = Table("generation", metadata, _required("value", BigInteger), Column("checked_at", UtcTime))

sites = Table(
    "sites",
    metadata,
    _key("name"),
    Column("patient_id_system", Text),
    # Counted so that work begun before an erasure starts again, and cannot write the patient back.
    _required("erasures", Integer),
    # How many of them have left SQLite's files too.
    _added("erasures_flushed", Integer, "0"),
    # Its own codes and units, and whether its problem lists are complete.
    Column("terms", JsonText),
    # Raised by each change to the site's outcomes.
    _added("outcome_round", BigInteger, "0"),
)

keys = Table(
    "keys",
    metadata,
    _key("id"),
    _required("digest", unique=True),
    _required("role"),
    Column("site", Text, ForeignKey("sites.name")),
    _required("label"),
    _required("created_at", UtcTime),
    Column("expires_at", UtcTime),
    Column("revoked_at", UtcTime),
)

sessions = Table(
    "sessions",
    metadata,
    _key("digest"),
    # A key begins a session, or else a person does, under a grant.
    Column("key_digest", Text, ForeignKey("keys.digest")),
    _required("expires_at", UtcTime),
    Column("person", Text),
    Column("grant_id", Text),
)

providers = Table(
    "providers",
    metadata,
    _key("name"),
    _required("issuer"),
    _required("client_id"),
    _required("client_secret"),
    _required("scope"),
    _required("groups_claim"),
)

grants = Table(
    "grants",
    metadata,
    # Random, so that a grant which is made again revives no session.
    _key("id"),
    _required("provider", Text, ForeignKey("providers.name", ondelete="CASCADE")),
    _required("group_name"),
    _required("site", Text, ForeignKey("sites.name")),
    _required("role"),
)

# Everyone who has signed in through a provider. The audit trail names them, so they outlast it.
people = Table("people", metadata, _key("id"), _required("provider"), _required("issuer"), _required("name"))

issuers = Table(
    "issuers",
    metadata,
    _key("issuer"),
    # Null for an issuer whose tenants each have their own.
    Column("site", Text, ForeignKey("sites.name")),
    _required("jwks", JsonText),
)

tenants = Table(
    "tenants",
    metadata,
    _key("issuer", Text, ForeignKey("issuers.issuer", ondelete="CASCADE")),
    _key("tenant"),
    _required("site", Text, ForeignKey("sites.name")),
)

used_tokens = Table("used_tokens", metadata, _key("digest"), _required("expires_at", UtcTime))

model_versions = Table(
    "model_versions",
    metadata,
    _key("model"),
    _key("version"),
    _required("bundle", LargeBinary),
    _required("added_at", UtcTime),
    # The digests of the cards that it had before, if any.
    Column("replaced_cards", JsonText),
)

models = Table(
    "models",
    metadata,
    _key("name"),
    _required("active_version"),
    # The version that is about to be activated, which servers fit ahead.
    Column("next_version", Text),
    ForeignKeyConstraint(["name", "active_version"], ["model_versions.model", "model_versions.version"]),
)

# The servers that an activation waits for.
fitting_servers = Table("fitting_servers", metadata, _key("server"), _required("sites_left", Integer))

site_models = Table(
    "site_models",
    metadata,
    _key("site", Text, ForeignKey("sites.name")),
    _key("model", Text, ForeignKey("models.name")),
    _required("memory_version", Integer),
    # Raised when the version moves, and when an erasure or a merge reaches into it.
    _required("memory_revision", Integer),
    # Raised by the erasure or the merge alone, which change samples that a server may hold.
    _added("samples_revision", Integer, "0"),
    _required("summary_round", BigInteger),
    # While the whole worklist is rebuilt in order of identifier, the last patient who is done.
    Column("rebuilt_up_to", Text),
)

# In how many records a code arrived that the model could not read. It names no patient, value or time.
unmatched_codes = Table(
    "unmatched_codes",
    metadata,
    _key("site"),
    _key("model"),
    _key("system"),
    _key("code"),
    _key("unit"),
    _required("kind"),
    _required("display"),
    # The feature that it seems to be meant for.
    Column("feature", Text),
    _required("records", BigInteger),
    # Rises with each record, so that the codes unseen for longest can make room.
    _required("turn", BigInteger),
)

memory_versions = Table(
    "memory_versions",
    metadata,
    _key("site", Text, ForeignKey("sites.name")),
    _key("model", Text, ForeignKey("models.name")),
    _key("version", Integer),
    _required("parent", Integer),
    _required("restandardise", Boolean),
    Column("prevalence", Double),
    Column("verdict", Text),
    _required("created_at", UtcTime),
    _required("created_by"),
    Column("kind", Text, nullable=False, server_default="upload"),
    Column("confirmed", Boolean, nullable=False, server_default=false()),
)

samples = Table(
    "samples",
    metadata,
    _key("id", Serial),
    _required("site"),
    _required("model"),
    # 0 for a sample that waits for its horizon, and is in no version.
    _required("added_in", Integer),
    # The version whose spec gives the features their names and units.
    _required("model_version"),
    Column("patient_id", Text),
    Column("observed_at", UtcTime),
    _required("features", JsonText),
    _required("outcome", JsonText),
    Column("days", Double),
    Column("score_id", Text),
    # The identifier that it was sent with, if a merge has ever filed it under another.
    Column("sent_as", Text),
    # The id of the sample that this one took the place of.
    Column("origin", BigInteger),
    Index("samples_by_patient", "site", "patient_id"),
    Index("samples_by_score", "score_id"),
    Index("samples_by_upload", "site", "model", "added_in"),
)

# The version in which a sample left the memory.
memory_departures = Table(
    "memory_departures",
    metadata,
    _key("sample_id", BigInteger, ForeignKey("samples.id", ondelete="CASCADE")),
    _key("version", Integer),
    Index("departures_by_version", "version"),
)

tier_versions = Table(
    "tier_versions",
    metadata,
    _key("site", Text, ForeignKey("sites.name")),
    _key("model", Text, ForeignKey("models.name")),
    _key("version", Integer),
    _required("low_below", Double),
    _required("high_above", Double),
    _required("created_at", UtcTime),
    _required("created_by"),
)

# Batches whose rows are still being stored. Rows keep their batch's id, so none is ever used again.
open_batches = Table(
    "open_batches",
    metadata,
    _key("id", Serial),
    _required("site"),
    # When its server last vouched for it. Null once it is given up, and its rows are being cleared.
    Column("alive_at", UtcTime),
    # Digests of the identifiers that were erased since it began, each after a space.
    _required("erased"),
    sqlite_autoincrement=True,
)


@cache
def is_published(table: Table) -> ColumnElement[bool]:
    """Leaves out the rows of batches that are under way or given up. Whatever shows such a table needs it."""
    return table.c.batch.is_(None) | table.c.batch.not_in(select(open_batches.c.id))


scores = Table(
    "scores",
    metadata,
    _key("seq", Serial),
    _required("id", unique=True),
    _required("site"),
    _required("model"),
    # Whom the score is filed under. A merge changes it; the receipt keeps the identifier as it was sent.
    Column("patient_id", Text),
    _required("observed_at", UtcTime),
    _required("receipt", JsonText),
    Column("retracted_at", UtcTime),
    *_staged_by_batches("scores"),
    Index("scores_by_patient", "site", "patient_id", "model", "observed_at", "seq"),
    Index("scores_by_arrival", "site", "model", "seq"),
)

outcomes = Table(
    "outcomes",
    metadata,
    _key("score_id", Text, ForeignKey("scores.id", ondelete="CASCADE")),
    _required("outcome", JsonText),
    _required("model_version"),
    Column("outcome_at", UtcTime),
    # When it was first sent, and when last. Without the second, the first stands for both.
    _required("recorded_at", UtcTime),
    Column("sent_at", UtcTime),
    _added("site", Text, ""),
    _added("model", Text, ""),
    # The `outcome_round` that made the row as it is.
    _added("changed_in", BigInteger, "0"),
    # What `quality` needs of the score, packed, as this version of the model reads it.
    Column("facts", LargeBinary),
    Column("facts_version", Text),
    Index("outcomes_by_change", "site", "model", "changed_in"),
)

# What clinicians did with CDS Hooks cards. It reaches a patient only through the score.
feedback = Table(
    "feedback",
    metadata,
    _key("seq", Serial),
    _required("site"),
    _required("model"),
    _required("score_id", Text, ForeignKey("scores.id", ondelete="CASCADE")),
    _required("outcome"),
    _required("at", UtcTime),
    Column("reason", Text),
    Column("comment", Text),
    UniqueConstraint("score_id", "outcome", "at"),
    Index("feedback_by_arrival", "site", "model", "seq"),
)

summaries = Table(
    "summaries",
    metadata,
    _key("site"),
    _key("model"),
    _key("patient_id"),
    # Ranks are negated, so that both databases walk one ascending index and put the unranked last.
    _required("risk_rank", Double),
    _required("rise_rank", Double),
    _required("summary", JsonText),
    # The `summary_round` that made the row as it is.
    _added("changed_in", BigInteger, "0"),
    _added("caseless_id", Text, ""),
    Index("summaries_by_change", "site", "model", "changed_in"),
    Index("summaries_by_risk", "site", "model", "risk_rank", "patient_id"),
    Index("summaries_by_rise", "site", "model", "rise_rank", "patient_id"),
)

# Where a patient stood until their summary changed, so that a list's later pages keep its first page's order.
former_ranks = Table(
    "former_ranks",
    metadata,
    _key("site"),
    _key("model"),
    _key("patient_id"),
    _key("changed_in", BigInteger),
    _required("risk_rank", Double),
    _required("rise_rank", Double),
    Index("former_ranks_by_change", "site", "model", "changed_in"),
)

# Patients whose summary is out of date, once for each cause. A score pays for the worklist with a row here.
pending_summaries = Table(
    "pending_summaries",
    metadata,
    _key("seq", Serial),
    _required("site"),
    _required("model"),
    _required("patient_id"),
    Column("queued_at", UtcTime),
    # The risk or number of the score that queued it, if one did.
    Column("level", Double),
    *_staged_by_batches("pending_summaries"),
    Index("pending_by_arrival", "site", "model", "seq"),
)

merged_patients = Table(
    "merged_patients",
    metadata,
    _key("site"),
    _key("patient_id"),
    # The identifier that is kept, and the one that this was said to be, which may itself be merged.
    _required("into"),
    _added("joined", Text, ""),
    # How many samples from release 0.1.0 may be this identifier's, with nothing to tell.
    _added("untraced_samples", Integer, "0"),
)

replies = Table(
    "replies",
    metadata,
    _key("site"),
    _key("key_digest"),
    _required("status", Integer),
    _required("media_type"),
    # Both are emptied when a patient in the reply is erased.
    _required("request_digest"),
    _required("body"),
    _required("created_at", UtcTime),
    # The patients of that batch's staged scores are in the reply too, without rows in `reply_patients`.
    *_staged_by_batches("replies"),
    Index("replies_by_age", "created_at"),
)

reply_patients = Table(
    "reply_patients",
    metadata,
    _key("site"),
    _key("key_digest"),
    _key("patient_id"),
    Index("replies_by_patient", "site", "patient_id"),
)

# The sets of patients that looks have shown. Looks at the same patients share one.
shown_lists = Table(
    "shown_lists",
    metadata,
    _key("id", Serial),
    # Of the site and the identifiers. Null once one of them is erased.
    Column("digest", Text),
    Index("shown_lists_by_digest", "digest"),
)

shown_patients = Table(
    "shown_patients",
    metadata,
    _key("list_id", BigInteger),
    _key("patient_id"),
    _required("site"),
    Index("shown_by_patient", "site", "patient_id"),
)

_IS_LOOK = text("shown IS NOT NULL")
audit = Table(
    "audit",
    metadata,
    _key("seq", Serial),
    _required("site"),
    _required("at", UtcTime),
    _required("key_id"),
    _required("action"),
    Column("model", Text),
    Column("patient_id", Text),
    Column("detail", Text),
    # For a look at several patients, the list of them.
    Column("shown", BigInteger),
    Index("audit_by_list", "shown", "seq", sqlite_where=_IS_LOOK, postgresql_where=_IS_LOOK),
    *_staged_by_batches("audit"),
    Index("audit_by_arrival", "site", "seq"),
    Index("audit_by_patient", "site", "patient_id", "seq"),
)
