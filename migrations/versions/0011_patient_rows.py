"""Patients' rows that a score writes in its own commit, and who has left the worklist."""

import io
import json
import zipfile
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
UNRANKED = "1e300"


def upgrade() -> None:
    for table in ("pending_summaries", "former_ranks"):
        op.drop_table(table)
    for column in ("summary_round", "rebuilt_up_to"):
        op.drop_column("site_models", column)
    _replace_summaries()
    op.create_table(
        "rank_changes",
        sa.Column("seq", SERIAL, nullable=False),
        *_required("site", "model", "patient_id"),
        *(sa.Column(name, sa.Double()) for name in ("risk_rank", "rise_rank")),
        sa.Column("changed_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="rank_changes_pk"),
    )
    _add_endpoints()
    queue, now = "INSERT INTO jobs (kind, site, subject, due_at)", f"'{datetime.now(UTC).isoformat()}'"
    # This job always sets its own next run.
    op.get_bind().exec_driver_sql(f"{queue} VALUES ('prune_rank_changes', '', '', {now})")
    op.get_bind().exec_driver_sql(f"{queue} SELECT 'refresh_worklist', site, model, {now} FROM site_models")


def _required(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]


def _replace_summaries() -> None:
    """Gives each scored patient a stale row, with their former ranks."""
    op.execute(
        "CREATE TABLE old_ranks AS "
        "SELECT site, model, patient_id, risk_rank, rise_rank, caseless_id FROM summaries"
    )
    op.drop_table("summaries")
    op.create_table(
        "summaries",
        *_required("site", "model", "patient_id"),
        sa.Column("version", sa.BigInteger(), nullable=False),
        *_required("fingerprint", "caseless_id"),
        *(sa.Column(name, sa.Double()) for name in ("risk_rank", "rise_rank")),
        sa.Column("last_seen", TIME),
        *(sa.Column(name, sa.Text()) for name in ("summary", "checkpoint")),
        sa.PrimaryKeyConstraint("site", "model", "patient_id", name="summaries_pk"),
    )
    op.execute(
        "INSERT INTO summaries "
        "(site, model, patient_id, version, fingerprint, caseless_id, risk_rank, rise_rank, last_seen) "
        f"SELECT site, model, patient_id, 1, '', coalesce(caseless_id, ''), coalesce(risk_rank, {UNRANKED}), "
        f"coalesce(rise_rank, {UNRANKED}), last_seen "
        "FROM (SELECT site, model, patient_id, max(observed_at) AS last_seen "
        "FROM scores WHERE patient_id IS NOT NULL AND retracted_at IS NULL GROUP BY site, model, patient_id) "
        "AS scored LEFT JOIN old_ranks USING (site, model, patient_id)"
    )
    op.drop_table("old_ranks")
    for name in ("risk", "rise"):
        is_ranked = sa.text(f"{name}_rank IS NOT NULL")
        columns = ["site", "model", f"{name}_rank", "patient_id"]
        op.create_index(
            f"summaries_by_{name}", "summaries", columns, sqlite_where=is_ranked, postgresql_where=is_ranked
        )


def _add_endpoints() -> None:
    op.create_table(
        "endpoints",
        *_required("site", "patient_id", "model", "source"),
        sa.Column("ends_visits_until", TIME, nullable=False),
        sa.PrimaryKeyConstraint("site", "patient_id", "model", "source", name="endpoints_pk"),
    )
    database = op.get_bind()
    recorded = sa.text("SELECT DISTINCT model, model_version, outcome FROM outcomes")
    bundle = sa.text("SELECT bundle FROM model_versions WHERE model = :model AND version = :version")
    # Of a visit's scores, the latest with an outcome counts.
    add = sa.text(
        "INSERT INTO endpoints SELECT s.site, s.patient_id, s.model, s.id, "
        "CASE WHEN o.outcome_at > s.observed_at THEN o.outcome_at ELSE s.observed_at END "
        "FROM outcomes o JOIN scores s ON s.id = o.score_id WHERE s.model = :model "
        "AND o.model_version = :version AND o.outcome = :outcome AND s.patient_id IS NOT NULL "
        "AND s.retracted_at IS NULL "
        "AND NOT EXISTS (SELECT 1 FROM scores t JOIN outcomes p ON p.score_id = t.id "
        "WHERE t.site = s.site AND t.patient_id = s.patient_id AND t.model = s.model "
        "AND t.observed_at = s.observed_at AND t.seq > s.seq AND t.retracted_at IS NULL)"
    )
    specs: dict[tuple[str, str], Any] = {}
    for model, version, outcome in database.execute(recorded).all():
        which = {"model": model, "version": version}
        if (model, version) not in specs:
            with zipfile.ZipFile(io.BytesIO(database.scalar(bundle, which))) as archive:
                specs[model, version] = json.loads(archive.read("manifest.json"))["spec"]["outcome"]
        if _is_event(json.loads(outcome), specs[model, version]):
            database.execute(add, {**which, "outcome": outcome})


def _is_event(outcome: object, spec: dict[str, Any]) -> bool:
    if spec["task"] == "several_classes":
        return spec.get("healthy_class") not in (None, outcome)
    return spec["task"] != "number" and bool(outcome)
