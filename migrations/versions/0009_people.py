"""People who sign in through a provider."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "providers",
        *_texts("name", "issuer", "client_id", "client_secret", "scope", "groups_claim"),
        sa.PrimaryKeyConstraint("name", name="providers_pk"),
    )
    op.create_table(
        "grants",
        *_texts("id", "provider", "group_name", "site", "role"),
        sa.PrimaryKeyConstraint("id", name="grants_pk"),
        sa.ForeignKeyConstraint(["provider"], ["providers.name"], "grants_provider_fk", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], "grants_site_fk"),
    )
    op.create_table(
        "people",
        *_texts("id", "provider", "issuer", "name"),
        sa.PrimaryKeyConstraint("id", name="people_pk"),
    )
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_digest", existing_type=sa.Text(), nullable=True)
        sessions.add_column(sa.Column("person", sa.Text()))
        sessions.add_column(sa.Column("grant_id", sa.Text()))


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]
