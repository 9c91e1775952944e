"""Whether the model stays right at a site, judged by the scores on its receipts."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearcase.domain.access import Role
from nearcase.domain.cases.cohort import encode
from nearcase.domain.outcomes.not_counted import Exclusion, NotCounted
from nearcase.domain.outcomes.timing import as_moments
from nearcase.domain.scores.score import ModelStamp
from nearcase.evaluation.monitoring.drift import DriftReference, ScoreLog
from nearcase.evaluation.monitoring.quality import Quality, assess_quality
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.feedback import queries as feedback_queries
from nearcase.features.memory.active_model import ActiveModel, active_model, memory_of
from nearcase.features.models.bundles import BundleCache
from nearcase.features.outcomes.counting import Positions, patient_numbers
from nearcase.features.outcomes.eligibility import Ruled
from nearcase.features.outcomes.records import OutcomeCache
from nearcase.features.outcomes.remembered_visits import RememberedVisits
from nearcase.features.quality import queries
from nearcase.runtime.context import Context
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.unit_of_work import UnitOfWork, use_case

_RECENT_SCORES = 5000


@use_case(Role.STEWARD, invalidated_by=RetryScope.MEMORY)
async def quality_of(work: UnitOfWork, model: str) -> Quality:
    """Calibration, discrimination, subgroups and drift at the caller's site."""
    active = await active_model(work, model)

    def judge() -> Quality:
        remembered = RememberedVisits(memory_of(work, active))
        ruled = Ruled.of(work.runtime[OutcomeCache].records(active.scope, active.bundle), active.timing)
        left_out: Counter[Exclusion] = Counter()
        log = _log(work, active, ruled, _forecasts_among(ruled, remembered, left_out))
        added_in = remembered.added_in
        newest = int(np.count_nonzero(added_in == added_in[-1:]))
        site = active.model
        judged = assess_quality(
            active.spec,
            site.model.task,
            site.model.training,
            log,
            DriftReference.of(active.bundle.model.training, site.samples, newest, site.options.prevalence),
        )
        # What is left could not be read, or compared, in today's model's terms.
        left_out[Exclusion.OTHER_OUTCOME] = len(ruled.facts) - judged.outcomes - left_out.total()
        waiting = ruled.waiting(ruled.visits, active.reader.zone)
        return replace(judged, waiting=waiting, not_counted=NotCounted.of(left_out))

    quality = await work.run_long(judge)
    audit(work, Action.READ_QUALITY, model)
    return replace(quality, feedback=await work.read(feedback_queries.counts, active.scope))


def _forecasts_among(ruled: Ruled, remembered: RememberedVisits, left_out: Counter[Exclusion]) -> Positions:
    """The outcomes that count. A visit that the memory already held was scored after its outcome."""
    held, visits = remembered.of_visits(ruled.facts)
    was_known = np.zeros(len(ruled.facts), np.bool_)
    was_known[visits] = remembered.added_in[held] <= ruled.facts["memory_version"][visits]
    judged = ruled.judged(left_out)
    left_out[Exclusion.ALREADY_REMEMBERED] += int(was_known[judged].sum())
    return judged[~was_known[judged]]


def _log(context: Context, active: ActiveModel, ruled: Ruled, counted: Positions) -> ScoreLog:
    """Every score whose outcome counts, and the newest of the others, which show drift."""
    facts, stamp = ruled.facts, active.stamp
    newest = context.runtime.database.read(queries.newest_scores, active.scope, _RECENT_SCORES)
    others = list(compress(newest, ~np.isin([one.seq for one in newest], facts["seq"][counted])))
    unknown = np.full(len(others), nan)

    def both(of_facts: NDArray[Any], of_others: ArrayLike) -> NDArray[Any]:
        return np.concatenate([of_facts[counted], np.asarray(of_others, of_facts.dtype)])

    features = [
        context.runtime[BundleCache].convert_features(one.features, one.version, active.bundle)
        for one in others
    ]
    patients = both(facts["patient"], patient_numbers((one.patient_id, one.id) for one in others))
    is_current = facts["is_of_this_version"] & (facts["memory_version"] == stamp.memory_version)
    return ScoreLog(
        rows=both(facts["row"], encode(active.spec, features)),
        forecasts=both(facts["forecast"], np.full((len(others), facts["forecast"].shape[1]), nan)),
        times=both(facts["visit"], as_moments(one.observed_at for one in others)).astype(np.int64) / 1e6,
        patients=np.unique(patients, return_inverse=True)[1],
        unfamiliar=both(facts["is_unfamiliar"], [one.is_unfamiliar for one in others]),
        current=both(
            is_current, [ModelStamp(stamp.name, one.version, one.memory_version) == stamp for one in others]
        ),
        outcomes=both(ruled.standings.outcomes, unknown),
        days=both(ruled.standings.days, unknown),
    )
