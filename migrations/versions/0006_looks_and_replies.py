"""One audit entry for a look at many patients, and replies that expire."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
