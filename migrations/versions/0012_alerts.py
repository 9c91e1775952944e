"""Stored alerts, and webhooks. No existing patient gets an alert."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    _add_alerts()
    _add_webhooks()
    # This job always sets its own next run.
    op.get_bind().exec_driver_sql(
        "INSERT INTO jobs (kind, site, subject, due_at) "
        f"VALUES ('lapse_alerts', '', '', '{datetime.now(UTC).isoformat()}')"
    )


def _columns(kind: Any, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names]


def _add_alerts() -> None:
    op.create_table(
        "alerts",
        *_columns(sa.Text(), "id", "site", "model", "patient_id", "reason", "score_id"),
        *_columns(sa.BigInteger(), "version"),
        *_columns(TIME, "opened_at", "observed_at", "covered_at"),
        *_columns(sa.Double(), "level", "covered_level"),
        *_columns(sa.Text(), "tier", "acknowledged_by", "note", "close_reason", "closed_by", nullable=True),
        *_columns(TIME, "acknowledged_at", "closed_at", nullable=True),
        sa.PrimaryKeyConstraint("id", name="alerts_pk"),
    )
    op.create_index("alerts_by_patient", "alerts", ["site", "patient_id", "model", "close_reason"])
    op.create_index("alerts_by_age", "alerts", ["site", "model", "id"])
    is_current, columns = sa.text("close_reason IS NULL"), ["site", "model", "acknowledged_at", "id"]
    op.create_index("current_alerts", "alerts", columns, sqlite_where=is_current, postgresql_where=is_current)


def _add_webhooks() -> None:
    op.add_column("sites", sa.Column("routing_revision", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "webhook_receivers",
        *_columns(sa.Text(), "id", "site", "url", "event_types", "secret"),
        *_columns(sa.Text(), "model", "former_secret", nullable=True),
        *_columns(TIME, "rotated_at", "disabled_at", nullable=True),
        *_columns(TIME, "created_at"),
        sa.PrimaryKeyConstraint("id", name="webhook_receivers_pk"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="webhook_receivers_site_fk"),
    )
    op.create_table(
        "webhook_deliveries",
        *_columns(sa.Text(), "id", "receiver", "site", "model", "score_id", "type", "details"),
        *_columns(sa.Text(), "patient_id", "last_failure", nullable=True),
        *_columns(TIME, "created_at"),
        *_columns(TIME, "due_at", nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False, server_default="0"),
        sa.PrimaryKeyConstraint("id", name="webhook_deliveries_pk"),
    )
    op.create_index("deliveries_by_due", "webhook_deliveries", ["receiver", "due_at"])
    op.create_index("deliveries_by_patient", "webhook_deliveries", ["site", "patient_id"])
