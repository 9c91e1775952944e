"""Fitting a recipe. All that is learnt is learnt in here, so validation repeats it by calling `fit`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearcase.bundle.model import Model, NumberScale, targets_of
from nearcase.domain.cohort import Cohort
from nearcase.domain.spec import Spec, Task
from nearcase.estimators.examples import Examples
from nearcase.estimators.members import calibrated_grnn
from nearcase.kernels.grnn import Owners
from nearcase.training.columns import column_names, shaped_columns
from nearcase.training.familiarity import fit_familiarity
from nearcase.training.fit import Fit
from nearcase.training.gaps import fit_gaps, with_slopes
from nearcase.training.recipes import DEFAULT_OPTIONS, TrainingOptions


def check_enough(spec: Spec, cohort: Cohort) -> None:
    pass


def fit(
    spec: Spec,
    cohort: Cohort,
    options: TrainingOptions = DEFAULT_OPTIONS,
    progress: Callable[[float], None] | None = None,
    fold: bool = False,
) -> Fit:
    task = spec.outcome.task
    spec = replace(
        spec,
        features=tuple(
            replace(f, used=f.used and not np.isnan(c).all())
            for f, c in zip(spec.features, cohort.rows.T, strict=True)
        ),
    )
    columns = shaped_columns(spec, cohort.rows)
    gaps = fit_gaps(columns, cohort.rows, cohort.groups, 10)
    z, missing = columns.read(cohort.rows)
    gaps.estimate(z, missing)
    outputs = {Task.TWO_CLASSES: 2, Task.SEVERAL_CLASSES: len(spec.outcome.classes), Task.NUMBER: 1}[task]
    examples = Examples(z, targets_of(cohort.outcomes, outputs, False), cohort.groups, options.seed)
    fitted = calibrated_grnn(examples)
    memory = fitted.ensemble.memory
    familiarity = fit_familiarity(
        spec, cohort.rows, columns, gaps, examples, memory, Owners.of(cohort.groups)
    )
    errors = np.abs(fitted.held_out - examples.targets)
    model = Model(
        task,
        columns,
        with_slopes(gaps, z, fitted.held_out),
        fitted.ensemble,
        familiarity,
        cohort.rows,
        cohort.outcomes,
        float(cohort.outcomes.mean()) if task is Task.TWO_CLASSES else None,
        NumberScale(False, float(np.quantile(errors, 0.9)), float(np.mean(errors**2)))
        if task is Task.NUMBER
        else None,
    )
    return Fit(
        spec,
        model,
        bandwidths=dict(zip(column_names(spec, columns), (1 / memory.scales).tolist(), strict=True)),
    )
