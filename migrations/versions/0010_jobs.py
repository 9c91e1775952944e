"""Durable jobs, in place of staged batches, fitting ahead and packed outcome records."""

import json
import re
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    _add_jobs()
    _link_replies_to_their_patients()
    _drop_staged_rows()
    op.drop_table("fitting_servers")
    op.drop_column("models", "next_version")
    op.drop_column("outcomes", "facts")
    op.drop_column("outcomes", "facts_version")


def _add_jobs() -> None:
    op.create_table(
        "jobs",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "site", "subject")),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("leased_by", sa.Text()),
        sa.Column("leased_until", TIME),
        sa.PrimaryKeyConstraint("kind", "site", "subject", name="jobs_pk"),
    )
    op.create_index("jobs_by_due", "jobs", ["due_at"])
    queue, now = "INSERT INTO jobs (kind, site, subject, due_at)", f"'{datetime.now(UTC).isoformat()}'"
    # This job always sets its own next run.
    op.get_bind().exec_driver_sql(f"{queue} VALUES ('expire_replies', '', '', {now})")
    if op.get_bind().dialect.name == "sqlite":
        unflushed = "FROM sites WHERE erasures_flushed < erasures"
        op.get_bind().exec_driver_sql(f"{queue} SELECT 'flush_erasures', name, '', {now} {unflushed}")
    op.drop_column("sites", "erasures_flushed")


def _link_replies_to_their_patients() -> None:
    """Links each reply to the identifiers that its scores were sent with, and those of its batch."""
    link, database = "INSERT INTO reply_patients (site, key_digest, patient_id)", op.get_bind()
    op.execute(
        f"{link} SELECT DISTINCT r.site, r.key_digest, s.patient_id FROM replies r "
        "JOIN scores s ON s.batch = r.batch WHERE s.patient_id IS NOT NULL ON CONFLICT DO NOTHING"
    )
    of_merged = sa.text(
        "SELECT site, key_digest, body FROM replies r WHERE EXISTS (SELECT 1 FROM reply_patients p "
        'JOIN merged_patients m ON m.site = p.site AND p.patient_id IN (m.patient_id, m."into") '
        "WHERE p.site = r.site AND p.key_digest = r.key_digest)"
    )
    receipt_of = sa.text("SELECT receipt FROM scores WHERE id = :id")
    for site, digest, body in database.execute(of_merged).all():
        receipts = (database.scalar(receipt_of, {"id": one}) for one in re.findall("[0-9a-f]{32}", body))
        for sent in {json.loads(one)["patient_id"] for one in receipts if one} - {None}:
            row = {"site": site, "digest": digest, "sent": sent}
            database.execute(sa.text(f"{link} VALUES (:site, :digest, :sent) ON CONFLICT DO NOTHING"), row)


def _drop_staged_rows() -> None:
    for table in ("scores", "audit", "pending_summaries", "replies"):
        op.execute(f"DELETE FROM {table} WHERE batch IN (SELECT id FROM open_batches)")
        op.drop_index(f"{table}_by_batch", table)
        op.drop_column(table, "batch")
    op.drop_table("open_batches")
    op.create_table(
        "open_batches",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("id", "site", "patients", "erased")),
        sa.PrimaryKeyConstraint("id", name="open_batches_pk"),
    )
