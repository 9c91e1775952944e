"""How many of a site's patients and events each tier would hold, under cut-offs that are not set yet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.prediction import DECIMALS
from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.metrics.cutoffs import TierOutcomes, outcomes_by_tier
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.services.models.replay import replay_one
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.labelled_cases import LabelledCases
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.ranking import summaries, tier_counts

# Enough to tell a tier's share of the events to a few points.
MOST_CASES = 5000


@dataclass(frozen=True)
class TierPreview:
    patients: int
    expected_events: float
    # Among the labelled cases. None where the tier is hidden, or there are too few of them.
    outcomes: TierOutcomes | None


@dataclass(frozen=True)
class TiersPreview:
    cutoffs: TierCutoffs
    tiers: Mapping[Tier, TierPreview]
    # All the labelled cases that were judged, if they are of ten patients or more.
    judged: TierOutcomes | None
    # Whether the worklist lags behind the latest scores, or today's model.
    stale: bool


@use_case(Role.STEWARD)
async def preview_tiers(context: Context, model: str, cutoffs: TierCutoffs | None) -> Prepared[TiersPreview]:
    """The tiers under these cut-offs, or under those in use.

    Patients are the worklist's, which shows each of them, so no count of them is hidden. Outcomes are
    those of the latest labelled cases, each scored by today's model without its own patient's samples.
    """
    active = await context.active_model(model)
    if not active.bundle.model.task.has_tiers:
        raise InvalidInput("This model gives no risk, so it has no tiers.")
    chosen = cutoffs or active.tiers.cutoffs
    risks = await context.run_long(lambda: _unseen_risks(context, active))
    seen = outcomes_by_tier(risks, chosen) if risks else {}
    listed = await context.read(tier_counts.of_worklist, active.scope, chosen)
    preview = TiersPreview(
        chosen,
        {tier: TierPreview(*listed[tier], seen.get(tier)) for tier in Tier},
        TierOutcomes(len(risks), risks.events) if risks else None,
        bool(await context.read(summaries.backlog_size, active.scope, 1)),
    )
    return Prepared(preview, context.audit(Action.TRY_TIERS, model))


def _unseen_risks(context: Context, active: ActiveModel) -> Predictions | None:
    library = context.runtime.library
    labelled = LabelledCases(library, active.scope, active.stamp.memory_version, active.bundle)
    replayed = replay_one(library, context.site, active.bundle, iter(labelled.latest(MOST_CASES)))
    if replayed is None:
        return None
    cohort, values = replayed
    evaluator = evaluator_for(active.spec.outcome)
    risks = evaluator.risks(evaluator.pair_values(values, cohort))
    if risks is None or risks.patients < SMALLEST_GROUP:
        return None
    return replace(risks, predicted=risks.predicted.round(DECIMALS))
