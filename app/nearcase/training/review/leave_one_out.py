"""Predicting each row of a cohort from every other patient."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from nearcase.bundle.model import Model
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import Fold
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.validation.folds import Progress, in_parallel, make_folds


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """One GRNN for each fold, which remembers the whole cohort but was tuned without that fold's rows.

    Bandwidths tuned on a row would bend to suit its label, right or wrong.
    """

    cohort: Cohort
    folds: list[Fold]
    models: list[Model]

    @classmethod
    def fit(cls, spec: Spec, cohort: Cohort, progress: Progress | None) -> Self:
        folds = make_folds(cohort)
        return cls(
            cohort, folds, in_parallel([partial(_fit, spec, cohort, fold) for fold in folds], progress)
        )

    def predict(self, positions: Ints, rows: Floats) -> Floats:
        """The values for `rows`, each without the patient at its position in the cohort."""
        places, parts = [], []
        for fold, model in zip(self.folds, self.models, strict=True):
            here = np.flatnonzero(np.isin(positions, fold.test))
            if here.size:
                patients = self.cohort.take(fold.test).groups[np.searchsorted(fold.test, positions[here])]
                places.append(here)
                parts.append(model.predict(rows[here], leave_out=patients).values)
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _fit(spec: Spec, cohort: Cohort, fold: Fold) -> Model:
    model = fit(spec, cohort.take(fold.train), TrainingOptions(Recipe.GRNN), fold=True).model
    return model.remembering(cohort.take(fold.test))
