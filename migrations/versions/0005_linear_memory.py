"""Memory versions that store only what changed, and outcomes that are read without their scores."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _keep_only_departures()
    op.create_index("samples_by_score", "samples", ["score_id"])
    op.add_column(
        "site_models", sa.Column("samples_revision", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("sites", sa.Column("outcome_round", sa.BigInteger(), nullable=False, server_default="0"))
    for name in ("site", "model"):
        op.add_column("outcomes", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("outcomes", sa.Column("changed_in", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("outcomes", sa.Column("facts", sa.LargeBinary(), nullable=True))
    op.add_column("outcomes", sa.Column("facts_version", sa.Text(), nullable=True))
    op.execute("UPDATE outcomes SET (site, model) = (SELECT site, model FROM scores WHERE id = score_id)")
    op.create_index("outcomes_by_change", "outcomes", ["site", "model", "changed_in"])


def _keep_only_departures() -> None:
    """A sample's `added_in` says where it joined, so only where it left is missing."""
    op.create_table(
        "memory_departures",
        sa.Column("sample_id", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sample_id"], ["samples.id"], name="memory_departures_sample_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sample_id", "version", name="memory_departures_pk"),
    )
    op.create_index("departures_by_version", "memory_departures", ["version"])
    op.create_index("versions_by_parent", "memory_versions", ["site", "model", "parent"])
    op.execute(
        """
        INSERT INTO memory_departures (sample_id, version)
        SELECT samples.id, child.version
        FROM memory_members AS held
        CROSS JOIN samples
        CROSS JOIN memory_versions AS child
        WHERE samples.id = held.sample_id
            AND child.site = samples.site AND child.model = samples.model AND child.parent = held.version
            AND NOT EXISTS (
                SELECT 1 FROM memory_members AS kept
                WHERE kept.sample_id = held.sample_id AND kept.version = child.version
            )
        """
    )
    op.drop_index("versions_by_parent")
    op.drop_table("memory_members")
