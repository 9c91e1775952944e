"""Hospitals that differ from the one that `made_up_bundle` was trained on."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from nearcase.domain.cases.case import Case
from nearcase.domain.spec import Kind, TaskKind
from tests.support.cohorts import made_up, true_hazards, true_logit


def hospital(count, seed, shift=0.0, patient_ids=None):
    """Made-up patients, with `shift` added to each one's true logit."""
    _, cohort = made_up(count, seed=seed)
    noise = np.random.default_rng([seed, 1]).logistic(size=count)
    outcomes = (true_logit(cohort.rows) + shift + noise > 0).astype(float)
    return replace(cohort, outcomes=outcomes, patient_ids=tuple(patient_ids or cohort.patient_ids))


def cases_of(spec, cohort):
    def features(row):
        return {
            feature.name: feature.categories[int(value)].name if feature.kind is Kind.CATEGORY else value
            for feature, value in zip(spec.features, row.tolist(), strict=True)
            if not np.isnan(value)
        }

    return [
        Case(features(row), {}, patient_id)
        for row, patient_id in zip(cohort.rows, cohort.patient_ids, strict=True)
    ]


def site_of(task, count, seed, shift=0.0, noise=1.0, years=12.0):
    """Patients for any task. `shift` is added to the true logit or log hazard, and `noise` scales a number's.

    Follow-up is censored evenly over `years`.
    """
    _, cohort = made_up(count, task, seed)
    random = np.random.default_rng([seed, 1])
    if task is TaskKind.TIME_TO_EVENT:
        event, competing = true_hazards(cohort.rows)
        causes = (random.exponential(1 / hazard) for hazard in (event * np.exp(shift), competing))
        ends = np.array([random.uniform(0, years, count), *causes])
        return replace(cohort, outcomes=1.0 * ends.argmin(axis=0), days=365.25 * ends.min(axis=0))
    severity = true_logit(cohort.rows) + shift + noise * random.logistic(size=count)
    outcomes = {
        TaskKind.TWO_CLASSES: severity > 0,
        TaskKind.SEVERAL_CLASSES: np.digitize(severity, [-1, 1]),
        TaskKind.NUMBER: 150 + 10 * severity,
    }[task]
    return replace(cohort, outcomes=outcomes.astype(float))


def truth_of(task, rows, shift=0.0):
    """The values that a perfect model would give at `site_of`."""
    if task is TaskKind.TIME_TO_EVENT:
        event, competing = true_hazards(rows)
        event = event * np.exp(shift)
        return event / (event + competing) * -np.expm1(-5 * (event + competing))
    logits = true_logit(rows) + shift
    above = expit(logits[:, None] - [-np.inf, -1, 1, np.inf])
    return {
        TaskKind.TWO_CLASSES: expit(logits),
        TaskKind.SEVERAL_CLASSES: -np.diff(above),
        TaskKind.NUMBER: 150 + 10 * logits,
    }[task]
