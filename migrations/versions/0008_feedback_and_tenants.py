"""Feedback on cards, and issuers that serve several sites."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    with op.batch_alter_table("issuers") as issuers:
        issuers.alter_column("site", existing_type=sa.Text(), nullable=True)
    op.create_table(
        "tenants",
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("issuer", "tenant", name="tenants_pk"),
        sa.ForeignKeyConstraint(["issuer"], ["issuers.issuer"], "tenants_issuer_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], "tenants_site_fk"),
    )
    op.create_table(
        "feedback",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("score_id", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("comment", sa.Text()),
        sa.PrimaryKeyConstraint("seq", name="feedback_pk"),
        sa.UniqueConstraint("score_id", "outcome", "at", name="feedback_score_id_outcome_at_unique"),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], "feedback_score_id_fk", ondelete="CASCADE"),
    )
    op.create_index("feedback_by_arrival", "feedback", ["site", "model", "seq"])
