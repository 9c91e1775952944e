"""What a site's tiers would hold."""

from sqlalchemy import Connection, Text, func, select, type_coerce

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.store.queries.ranking.summaries import UNRANKED
from nearcase.store.tables import Scope, summaries


def of_worklist(connection: Connection, scope: Scope, cutoffs: TierCutoffs) -> dict[Tier, tuple[int, float]]:
    """Each tier's number of patients and the sum of their risks."""
    rank, low, high = summaries.c.risk_rank, -cutoffs.low_below, -cutoffs.high_above
    is_low = (rank > low) & (rank < UNRANKED)
    has_unused_result = type_coerce(summaries.c.summary, Text).contains(
        '"unused_result":true', autoescape=True
    )
    ranges = {
        Tier.LOW: is_low & ~has_unused_result,
        Tier.MEDIUM: rank.between(high, low) | (is_low & has_unused_result),
        Tier.HIGH: rank < high,
    }
    counted = select(func.count(), func.coalesce(-func.sum(rank), 0.0)).where(scope.of(summaries))
    rows = {tier: connection.execute(counted.where(within)).one() for tier, within in ranges.items()}
    return {tier: (patients, risks) for tier, (patients, risks) in rows.items()}
