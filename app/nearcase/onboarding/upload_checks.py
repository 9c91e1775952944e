"""Uploads whose rows are valid one by one, but look wrong together."""

from collections.abc import Sequence
from math import log

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.layer import at_most
from nearcase.bundle.site_model.options import SiteOptions
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.evaluation.forecasts import AnyForecasts, forecasts_for
from nearcase.evaluation.forecasts.base import SMALLEST_CHANCE
from nearcase.evaluation.monitoring.unit_shift import unit_shifts
from nearcase.inspection.uploads import inspect_upload

# How many times better the outcomes must be explained when turned round.
REVERSAL_ODDS = 10
# More patients add nothing to a verdict that is plain by then.
MOST_PATIENTS = 500


def reasons_to_refuse(
    bundle: Bundle, kept: Cohort, new: Cohort, options: SiteOptions, earlier: Sequence[SiteModel] = ()
) -> list[Problem]:
    """Reasons to refuse `new`, on top of the samples `kept`, unless a steward confirms it."""
    if not new:
        return []
    problems = unit_shifts(bundle.spec, new, kept, bundle.model.training)
    problems += inspect_upload(bundle.spec, new, bundle.model.training or kept)
    if problem := one_sided(SiteModel.fit(bundle), kept + new):
        return [*problems, problem]
    patients = np.unique(new.groups)
    one_row_each = new.take(patients[at_most(MOST_PATIENTS, len(patients))])
    forecasts = _forecasts(SiteModel.fit(bundle, kept, options, earlier), one_row_each).at_prevalence(
        options.prevalence
    )
    mistakes = _reversal(forecasts, bundle.spec.outcome.column), forecasts.other_unit(kept)
    return [*problems, *filter(None, mistakes)]


def one_sided(site: SiteModel, samples: Cohort) -> Problem | None:
    """The problem, if the samples' outcomes all go one way against the odds that this site's model gives."""
    outcome = site.bundle.spec.outcome
    if not forecasts_for(outcome).go_one_way(samples.outcomes):
        return None
    forecasts = _forecasts(site, samples)
    if forecasts.one_sided_log_chance() >= log(SMALLEST_CHANCE):
        return None
    mend = "whatever became of them"
    if "prevalence" in site.model.task.options:
        mend = "or both cases and controls with the true prevalence"
    return Problem(
        f"{forecasts.one_sided_in_words}, which the model gives a chance under {SMALLEST_CHANCE}, and every "
        f"later score would be pulled towards it. Upload consecutive patients, {mend}.",
        field=outcome.column,
    )


def _forecasts(site: SiteModel, samples: Cohort) -> AnyForecasts:
    kind, output = forecasts_for(site.bundle.spec.outcome), site.estimate(samples.rows)
    predicted = kind.from_link(output.task, output.link, output.variance)
    return kind.of(output.task, site.model.training, predicted, samples)


def _reversal(forecasts: AnyForecasts, column: str) -> Problem | None:
    """The likeliest reversal, if it is far likelier than none. Each further one tried raises the bar."""
    reversals = list(forecasts.reversals())
    likeliest = max(reversals)
    is_likely = likeliest.log_odds > log(REVERSAL_ODDS * len(reversals))
    return Problem(likeliest.message, field=column) if is_likely else None
