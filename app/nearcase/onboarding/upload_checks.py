"""Uploads whose rows are valid one by one, but look wrong together."""

from math import log

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.bundle.site_model.layer import at_most
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.evaluation.monitoring.unit_shift import unit_shifts
from nearcase.kernels.arrays import Floats

SMALLEST_CHANCE = 0.001
# How many times better the outcomes must be explained when turned round.
REVERSAL_ODDS = 10
# Among fewer patients, one surprising outcome would pass for a reversal.
FEWEST_PATIENTS = 10
# More patients add nothing to a verdict that is plain by then.
MOST_PATIENTS = 500

# What an honest hospital may do to the model's logit, each with its prior weight: flatten it, even to no
# signal at all, and shift it a little or a lot.
_SLOPES = {0.0: 0.05, 0.5: 0.25, 1.0: 0.55, 1.5: 0.15}
_SHIFTS = np.linspace(-8, 8, 81)
_SHIFT_WEIGHTS = np.mean([softmax(-((_SHIFTS / spread) ** 2) / 2) for spread in (0.5, 1.5)], axis=0)


def reasons_to_refuse(bundle: Bundle, kept: Cohort, new: Cohort, options: SiteOptions) -> list[Problem]:
    """Reasons to refuse `new`, on top of the samples `kept`, unless a steward confirms it."""
    if not new:
        return []
    spec = bundle.spec
    problems = unit_shifts(spec, new, kept, bundle.model.training)
    if is_one_sided(SiteModel.fit(bundle), kept + new):
        problems.append(
            Problem(
                "every row of this site would have the same outcome, which the model gives a chance under "
                f"{SMALLEST_CHANCE}, and every later score would be pulled towards it. Upload consecutive "
                "patients, or both cases and controls with the true prevalence.",
                field=spec.outcome.column,
            )
        )
    elif (event := bundle.model.task.event) and _looks_reversed(bundle, kept, new, options):
        problems.append(
            Problem(
                "the outcomes look reversed: they fit the patients' risks far better turned round. "
                f'Check that "{event}" marks the patients who had the event.',
                field=spec.outcome.column,
            )
        )
    return problems


def is_one_sided(site: SiteModel, samples: Cohort) -> bool:
    """Whether all the samples are of one class, against the odds that this site's model gives."""
    if not site.bundle.spec.outcome.classes or len(np.unique(samples.outcomes)) != 1:
        return False
    outcome = int(samples.outcomes[0])
    risks = site.estimate(samples.rows).values
    chances = risks[:, outcome] if risks.ndim > 1 else risks if outcome else 1 - risks
    return bool(np.log(chances).sum() < log(SMALLEST_CHANCE))


def _looks_reversed(bundle: Bundle, kept: Cohort, new: Cohort, options: SiteOptions) -> bool:
    """Whether the outcomes are far likelier turned round, going by one row for each patient."""
    patients = np.unique(new.groups)
    if len(patients) < FEWEST_PATIENTS:
        return False
    chosen = patients[at_most(MOST_PATIENTS, len(patients))]
    logits = SiteModel.fit(bundle, kept, options).estimate(new.rows[chosen]).link
    outcomes = new.outcomes[chosen]
    given, turned = (
        _log_evidence(logits + options.oversampling(each), each) for each in (outcomes, 1 - outcomes)
    )
    return turned - given > log(REVERSAL_ODDS)


def _log_evidence(logits: Floats, outcomes: Floats) -> float:
    """How likely the outcomes are, over all that an honest hospital may do to these logits."""
    level = logit(expit(logits).mean())
    signs = 2 * outcomes - 1
    by_slope = [
        logsumexp(
            log_expit(signs * (_SHIFTS[:, None] + level + slope * (logits - level))).sum(axis=1),
            b=weight * _SHIFT_WEIGHTS,
        )
        for slope, weight in _SLOPES.items()
    ]
    return float(logsumexp(by_slope))
