"""One audit entry for a look at many patients, replies that expire, and what orders the worklist's queue."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
    op.add_column("pending_summaries", sa.Column("queued_at", time))
    op.add_column("pending_summaries", sa.Column("level", sa.Double()))
    op.create_index("replies_by_age", "replies", ["created_at"])

    op.create_table(
        "shown_lists",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="shown_lists_pk"),
    )
    op.create_index("shown_lists_by_digest", "shown_lists", ["digest"])
    op.create_table(
        "shown_patients",
        sa.Column("list_id", sa.BigInteger(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("list_id", "patient_id", name="shown_patients_pk"),
    )
    op.create_index("shown_by_patient", "shown_patients", ["site", "patient_id"])
    op.add_column("audit", sa.Column("shown", sa.BigInteger()))
    is_look = sa.text("shown IS NOT NULL")
    op.create_index(
        "audit_by_list", "audit", ["shown", "seq"], sqlite_where=is_look, postgresql_where=is_look
    )
