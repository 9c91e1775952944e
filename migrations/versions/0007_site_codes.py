"""A site's own codes, and those that matched nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("sites", sa.Column("terms", sa.Text))
    key = ("site", "model", "system", "code", "unit")
    op.create_table(
        "unmatched_codes",
        *(sa.Column(name, sa.Text, nullable=False) for name in (*key, "kind", "display")),
        sa.Column("feature", sa.Text),
        sa.Column("records", sa.BigInteger, nullable=False),
        sa.Column("turn", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint(*key, name="unmatched_codes_pk"),
    )
