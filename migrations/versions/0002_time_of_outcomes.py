"""How long a sample was followed and which score it came from, and when an outcome was last sent.

Also what an activation needs: the next version, the servers that fit it, and how far a worklist is rebuilt.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    op.add_column("samples", sa.Column("days", sa.Double(), nullable=True))
    op.add_column("samples", sa.Column("score_id", sa.Text(), nullable=True))
    op.add_column("outcomes", sa.Column("sent_at", TIME, nullable=True))
    # The worklist's rows are worked out again, with intervals and by the present trend rule.
    op.execute(
        "INSERT INTO pending_summaries (site, model, patient_id) "
        "SELECT site, model, patient_id FROM summaries"
    )
    op.add_column("models", sa.Column("next_version", sa.Text(), nullable=True))
    op.add_column("model_versions", sa.Column("replaced_cards", sa.Text(), nullable=True))
    op.add_column("site_models", sa.Column("rebuilt_up_to", sa.Text(), nullable=True))
    op.create_table(
        "fitting_servers",
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("sites_left", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("server", name="fitting_servers_pk"),
    )
