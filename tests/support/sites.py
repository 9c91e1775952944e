"""Hospitals that differ from the one that `made_up_bundle` was trained on."""

from dataclasses import replace

import numpy as np

from nearcase.domain.cases.case import Case
from nearcase.domain.spec import Kind
from tests.support.cohorts import made_up, true_logit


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
