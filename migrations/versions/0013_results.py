"""A site's feed of results, the models that watch it, and retired models."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    op.add_column("models", sa.Column("retired_at", TIME))
    op.add_column("site_models", sa.Column("watch", sa.Text()))
    op.add_column("site_models", sa.Column("watched_since", TIME))
    op.create_table(
        "results",
        *_required(sa.Text(), "site", "patient_id", "key", "report"),
        sa.PrimaryKeyConstraint("site", "patient_id", "key", name="results_pk"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "feed_patients",
        *_required(sa.Text(), "site", "patient_id", "scored_under"),
        *_required(sa.BigInteger(), "version"),
        *(sa.Column(name, sa.Text()) for name in ("waiting", "recent")),
        sa.PrimaryKeyConstraint("site", "patient_id", name="feed_patients_pk"),
    )
    waits = sa.text("waiting IS NOT NULL")
    op.create_index(
        "waiting_patients",
        "feed_patients",
        ["site", "patient_id"],
        sqlite_where=waits,
        postgresql_where=waits,
    )
    op.create_table(
        "resource_ids",
        *_required(sa.Text(), "site", "resource_id", "patient_id"),
        sa.PrimaryKeyConstraint("site", "resource_id", name="resource_ids_pk"),
    )
    op.create_index("resource_ids_by_patient", "resource_ids", ["site", "patient_id"])
    op.create_table(
        "feed_counts",
        *_required(sa.Text(), "site", "counted"),
        *_required(TIME, "hour", "last_at"),
        *_required(sa.BigInteger(), "count"),
        sa.PrimaryKeyConstraint("site", "hour", "counted", name="feed_counts_pk"),
    )


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]
