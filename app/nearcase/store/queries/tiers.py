"""Each site's own tier cut-offs. The newest version is in force."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import insert, select

from nearcase.domain.scores.score import SiteTiers
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.store.engine.database import Connection
from nearcase.store.scope import Scope
from nearcase.store.tables import tier_versions


def add(connection: Connection, scope: Scope, tiers: SiteTiers, at: datetime, by: str) -> None:
    connection.execute(
        insert(tier_versions).values(
            site=scope.site,
            model=scope.model,
            version=tiers.version,
            low_below=tiers.cutoffs.low_below,
            high_above=tiers.cutoffs.high_above,
            created_at=at,
            created_by=by,
        )
    )


def in_force(connection: Connection) -> defaultdict[str, dict[str, SiteTiers]]:
    """The tiers in force, by site and then by model."""
    found: defaultdict[str, dict[str, SiteTiers]] = defaultdict(dict)
    for row in connection.execute(select(tier_versions).order_by(tier_versions.c.version)):
        found[row.site][row.model] = SiteTiers(row.version, TierCutoffs(row.low_below, row.high_above))
    return found
