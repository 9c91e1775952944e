"""A batch's scores, the upload that a memory version replaces, and events that were reported alone."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "batches",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("id", "site", "model", "score_ids")),
        sa.PrimaryKeyConstraint("id", name="batches_pk"),
    )
    op.add_column("memory_versions", sa.Column("replaces", sa.Integer()))
    op.add_column("outcomes", sa.Column("is_held", sa.Boolean(), nullable=False, server_default=sa.false()))
    is_held = sa.text("is_held")
    op.create_index(
        "held_outcomes", "outcomes", ["site", "model"], sqlite_where=is_held, postgresql_where=is_held
    )
