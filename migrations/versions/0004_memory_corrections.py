"""What made a memory version, and which earlier sample a corrected one goes back to."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("memory_versions", sa.Column("kind", sa.Text(), nullable=False, server_default="upload"))
    op.add_column(
        "memory_versions", sa.Column("confirmed", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("samples", sa.Column("origin", sa.BigInteger(), nullable=True))
