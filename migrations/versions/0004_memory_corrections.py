"""What made a memory version, and which score or earlier sample a sample goes back to."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import orjson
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
    _link_samples_to_scores()


def _link_samples_to_scores() -> None:
    """Finds the score that each remembered outcome came from, so that a retraction reaches its sample."""
    connection = op.get_bind()
    # Under each visit, the samples that each memory version added.
    samples: defaultdict[Hashable, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(sa.text("SELECT * FROM samples WHERE observed_at IS NOT NULL")):
        samples[_visit(row, orjson.loads(row.features))][row.added_in].append(row.id)
    # Of two scores of one visit, the later was remembered.
    scored = sa.text(
        "SELECT scores.*, outcome FROM scores JOIN outcomes ON score_id = scores.id ORDER BY seq DESC"
    )
    links = [
        {"sample": unlinked.pop(), "score": row.id}
        for row in connection.execute(scored)
        for unlinked in samples.get(_visit(row, orjson.loads(row.receipt)["features"]), {}).values()
        if unlinked
    ]
    if links:
        connection.execute(sa.text("UPDATE samples SET score_id = :score WHERE id = :sample"), links)


def _visit(row: sa.Row[Any], features: dict[str, object]) -> Hashable:
    """Unnamed patients of one batch can be alike, so their outcomes must agree too."""
    who = row.patient_id or (orjson.loads(row.outcome),)
    return row.site, row.model, who, row.observed_at, frozenset(features.items())
