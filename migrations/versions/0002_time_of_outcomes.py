"""How long a sample was followed and which score it came from, and when an outcome was last sent."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    op.add_column("samples", sa.Column("days", sa.Double(), nullable=True))
    op.add_column("samples", sa.Column("score_id", sa.Text(), nullable=True))
    op.add_column("outcomes", sa.Column("sent_at", TIME, nullable=True))
    # The worklist's rows are worked out again, and so gain their intervals.
    op.execute(
        "INSERT INTO pending_summaries (site, model, patient_id) "
        "SELECT site, model, patient_id FROM summaries"
    )
