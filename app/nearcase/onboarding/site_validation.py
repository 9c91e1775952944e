"""Scores for a site's samples from models that never saw them, or any other sample of the same patient."""

from dataclasses import dataclass

import numpy as np

from nearcase.bundle.site_model import SiteModel
from nearcase.bundle.site_model.layer import at_most
from nearcase.domain.cases.cohort import Cohort
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats

FOLDS = 4
NO_FOLD = -1
# Each fold's model is levelled on this many rows.
LEVELLING_ROWS = 16


@dataclass(frozen=True, eq=False)
class HeldOut:
    probabilities: Floats
    # A fold that holds many of the events is scored by a model that learnt from few, and so scores low.
    # Across folds that would read as bad ranking, so for the AUC each model's mean logit is taken off.
    levelled_logits: Floats

    def scored(self, judged: Cohort, prevalence: float | None) -> Scored:
        return Scored(self.probabilities, judged.outcomes, judged.groups).at_prevalence(prevalence)

    def ranked(self, judged: Cohort) -> Scored:
        return Scored(self.levelled_logits, judged.outcomes, judged.groups)


def held_out(site: SiteModel, judged: Cohort) -> HeldOut:
    """Everything that the site learnt is learnt again for each fold: memory, scaling, layer and evidence.

    The folds ignore the outcomes. Balancing them would tell each model the event rate of its test rows.
    """
    judged_patients = _patients(judged)
    patients = list(dict.fromkeys(judged_patients))
    order = np.random.RandomState(0).permutation(len(patients))
    fold_of = dict(zip(patients, (order % FOLDS).tolist(), strict=True))
    judged_folds = np.array([fold_of[patient] for patient in judged_patients])
    sample_folds = np.array([fold_of.get(patient, NO_FOLD) for patient in _patients(site.samples)])
    if (sample_folds == NO_FOLD).all():
        estimates = site.estimate(judged.rows)
        return HeldOut(estimates.values, estimates.link)

    levelling = at_most(LEVELLING_ROWS, len(judged))
    probabilities, levelled = np.empty(len(judged)), np.empty(len(judged))
    for fold in np.unique(judged_folds):
        others = site.samples.take(np.flatnonzero(sample_folds != fold))
        model = SiteModel.fit(site.bundle, others, site.options)
        own = np.flatnonzero(judged_folds == fold)
        estimates = model.estimate(judged.rows[np.concatenate([own, levelling])])
        probabilities[own] = estimates.values[: len(own)]
        levelled[own] = estimates.link[: len(own)] - estimates.link[len(own) :].mean()
    return HeldOut(probabilities, levelled)


def _patients(cohort: Cohort) -> list[str | bytes]:
    """Equal rows without an identifier may be one patient's, so they share a fold."""
    return [
        patient_id or row.tobytes() for patient_id, row in zip(cohort.patient_ids, cohort.rows, strict=True)
    ]
