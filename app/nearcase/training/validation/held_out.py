"""Fitting everything again on one fold's training rows, and predicting its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.kernels.arrays import Bools, Floats
from nearcase.kernels.folds import Fold, in_row_order
from nearcase.training.checks.sample_size import is_enough
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.validation.baselines import regression


@dataclass(frozen=True, eq=False)
class FoldPredictions:
    """One entry for each test row, or None for what the task or the recipe does not have."""

    values: Floats
    baseline: Floats
    bounds: Floats | None
    above_youden: Bools | None
    unpruned: Floats | None
    from_complete_rows: Floats | None


def hold_out(spec: Spec, cohort: Cohort, options: TrainingOptions, fold: Fold) -> FoldPredictions:
    train, rows = cohort.take(fold.train), cohort.rows[fold.test]
    fitted = fit(spec, train, options, fold=True)
    output = fitted.model.predict(rows)

    def variant(train: Cohort, options: TrainingOptions) -> Floats:
        return fit(spec, train, options, fold=True).model.predict(rows).values

    complete = train.take(np.flatnonzero(is_complete(train)))
    can_drop = (
        options.recipe is Recipe.TEXTBOOK and not is_complete(cohort).all() and is_enough(spec, complete)
    )
    youden = fitted.youden_threshold
    return FoldPredictions(
        values=output.values,
        baseline=_at_prevalence(regression(spec, train, rows), train, options.prevalence),
        bounds=output.bounds,
        above_youden=None if youden is None else output.values >= youden,
        unpruned=variant(train, replace(options, prune_to=None)) if options.prune_to else None,
        from_complete_rows=variant(complete, options) if can_drop else None,
    )


def pool(folds: Sequence[Fold], parts: Sequence[FoldPredictions]) -> FoldPredictions:
    """Every fold's predictions in the cohort's order. What one fold lacks, the whole lacks."""
    columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(FoldPredictions)}
    pooled: dict[str, Any] = {
        name: None if any(array is None for array in arrays) else in_row_order(folds, arrays)
        for name, arrays in columns.items()
    }
    return FoldPredictions(**pooled)


def is_complete(cohort: Cohort) -> Bools:
    return np.asarray(~np.isnan(cohort.rows).any(axis=1))


def _at_prevalence(risks: Floats, train: Cohort, prevalence: float | None) -> Floats:
    """The baseline's risks, corrected for a case-control sample as the model's are, by Bayes' rule."""
    rate = float(train.outcomes.mean())
    if prevalence is None or rate in (0, 1):
        return risks
    events, others = risks * prevalence / rate, (1 - risks) * (1 - prevalence) / (1 - rate)
    return events / (events + others)
