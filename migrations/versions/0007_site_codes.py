"""A site's own codes, and those that matched nothing."""

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    pass
