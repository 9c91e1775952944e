"""A site's tiers as the API shows them."""

from typing_extensions import TypedDict

from nearcase.domain.scores.score import SiteTiers


class TiersView(TypedDict):
    """Version 0 is the model's own cut-offs."""

    version: int
    low_below: float
    high_above: float


def tiers_view(tiers: SiteTiers) -> TiersView:
    return {
        "version": tiers.version,
        "low_below": tiers.cutoffs.low_below,
        "high_above": tiers.cutoffs.high_above,
    }
