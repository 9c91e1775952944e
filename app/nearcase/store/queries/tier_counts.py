"""What a site's tiers would hold."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.store.queries.summaries import UNRANKED
from nearcase.store.tables import Scope, outcomes, scores, summaries


def of_worklist(connection: Connection, scope: Scope, cutoffs: TierCutoffs) -> dict[Tier, tuple[int, float]]:
    """Each tier's number of patients and the sum of their risks, from the ranking's index alone."""
    rank, low, high = summaries.c.risk_rank, -cutoffs.low_below, -cutoffs.high_above
    ranges = {
        Tier.LOW: (rank > low) & (rank < UNRANKED),
        Tier.MEDIUM: rank.between(high, low),
        Tier.HIGH: rank < high,
    }
    counted = select(func.count(), func.coalesce(-func.sum(rank), 0.0)).where(scope.of(summaries))
    rows = {tier: connection.execute(counted.where(within)).one() for tier, within in ranges.items()}
    return {tier: (patients, risks) for tier, (patients, risks) in rows.items()}


def before_latest_outcomes(connection: Connection, scope: Scope, count: int, visited_by: datetime) -> int:
    """The place in the order of arrival after which so many scores of visits up to then have an outcome."""
    listed = select(scores.c.seq).join(outcomes).where(scope.of(scores), scores.c.observed_at <= visited_by)
    return connection.scalar(listed.order_by(scores.c.seq.desc()).offset(count).limit(1)) or 0
