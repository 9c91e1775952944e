"""Fitting a recipe. All that is learnt is learnt in here, so validation repeats it by calling `fit`."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import roc_curve
from threadpoolctl import threadpool_limits

from nearcase.domain.cohort import Cohort
from nearcase.domain.spec import Spec, Task
from nearcase.estimators.blend import blend
from nearcase.estimators.members import Calibrated, calibrated_grnn
from nearcase.kernels.arrays import Floats
from nearcase.kernels.links import mean_of
from nearcase.training.assembly import Prepared, assemble, at_prevalence, check_options
from nearcase.training.cacc_forest import cacc_forest
from nearcase.training.cautions import cautions
from nearcase.training.columns import column_names
from nearcase.training.enough import check_enough
from nearcase.training.fit import Findings, Fit
from nearcase.training.recipes import DEFAULT_OPTIONS, Recipe, TrainingOptions
from nearcase.training.selection import select_features
from nearcase.training.textbook import textbook

__all__ = ["check_enough", "fit"]


def fit(
    spec: Spec,
    cohort: Cohort,
    options: TrainingOptions = DEFAULT_OPTIONS,
    progress: Callable[[float], None] | None = None,
    fold: bool = False,
) -> Fit:
    """`progress` is told the share that is done. A validation `fold` is not refused for being small."""
    report = progress or (lambda done: None)
    if not fold:
        check_enough(spec, cohort)
    check_options(spec, cohort, options)
    # Sums come out differently on another number of threads, and the model's version would with them.
    with threadpool_limits(1):
        spec, notes = select_features(spec, cohort, drop_correlated=options.recipe == Recipe.TEXTBOOK)
        prepared = Prepared.of(spec, cohort, options)
        report(0.1)
        calibrated, findings = RECIPES[options.recipe](prepared)
        report(0.9)
        notes += [*findings.notes, *cautions(spec, cohort, prepared.examples, calibrated.held_out)]
        calibrated = at_prevalence(calibrated, prepared)
        model = assemble(prepared, calibrated)
    report(1.0)
    threshold = _youden(cohort.outcomes, calibrated.held_out) if model.task is Task.TWO_CLASSES else None
    return Fit(spec, model, threshold, **{**vars(findings), "notes": tuple(notes)})


def _blend(prepared: Prepared) -> tuple[Calibrated, Findings]:
    calibrated, weights = blend(prepared.examples)
    return calibrated, Findings(bandwidths=_bandwidths(prepared, calibrated), stack_weights=weights)


def _grnn(prepared: Prepared) -> tuple[Calibrated, Findings]:
    calibrated = calibrated_grnn(prepared.examples)
    return calibrated, Findings(bandwidths=_bandwidths(prepared, calibrated))


RECIPES = {
    Recipe.BLEND: _blend,
    Recipe.GRNN: _grnn,
    Recipe.TEXTBOOK: textbook,
    Recipe.CACC_FOREST: cacc_forest,
}


def _bandwidths(prepared: Prepared, calibrated: Calibrated) -> dict[str, float]:
    names = column_names(prepared.spec, prepared.columns)
    return dict(zip(names, (1 / calibrated.ensemble.memory.scales).tolist(), strict=True))


def _youden(outcomes: Floats, held_out: Floats) -> float | None:
    """The held-out risk at and above which sensitivity plus specificity is greatest."""
    if outcomes.std() == 0:
        return None
    false_alarms, sensitivity, thresholds = roc_curve(outcomes, mean_of(held_out)[:, 1])
    # The first threshold is infinite: it calls nobody an event.
    return float(thresholds[1 + np.argmax((sensitivity - false_alarms)[1:])])
