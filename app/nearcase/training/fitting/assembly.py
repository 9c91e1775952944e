"""The steps before and after every recipe: from a cohort to a training set, and from members to a model."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_curve

from nearcase.bundle.model import Model, NumberScale, outputs_of, targets_of
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec, TaskKind
from nearcase.estimators.members.memory import Calibrated
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.imputation import Imputer
from nearcase.kernels.links import mean_of
from nearcase.kernels.standardiser import Standardiser
from nearcase.training.checks.cautions import cautions
from nearcase.training.fitting.familiarity import fit_familiarity
from nearcase.training.fitting.imputation import fit_imputer, with_slopes
from nearcase.training.fitting.result import Findings, Fit
from nearcase.training.fitting.standardiser import plain_columns, shaped_columns
from nearcase.training.recipes.options import Recipe, TrainingOptions

COVERAGE = 0.9
# A pattern of gaps that fewer patients share is too rare for its missing flags to teach anything.
LEAST_PATIENTS_FOR_FLAGS = 10


@dataclass(frozen=True, eq=False)
class Prepared:
    spec: Spec
    cohort: Cohort
    options: TrainingOptions
    columns: Standardiser
    gaps: Imputer
    training: TrainingSet

    @classmethod
    def of(cls, spec: Spec, cohort: Cohort, options: TrainingOptions) -> Self:
        is_shaped = options.recipe in (Recipe.BLEND, Recipe.GRNN)
        columns = (shaped_columns if is_shaped else plain_columns)(spec, cohort.rows)
        gaps = fit_imputer(columns, cohort.rows, cohort.groups, LEAST_PATIENTS_FOR_FLAGS if is_shaped else 1)
        z = _completed(columns, gaps, cohort.rows)
        if is_shaped:
            # In training, flags soak up what sets the rows with gaps apart. No case is ever scored on them.
            gaps = replace(gaps, left_filled=gaps.left_filled[:0])
        targets = targets_of(cohort.outcomes, outputs_of(spec), options.log_outcome)
        return cls(spec, cohort, options, columns, gaps, TrainingSet(z, targets, cohort.groups, options.seed))


def _completed(columns: Standardiser, gaps: Imputer, rows: Floats) -> Floats:
    z, missing = columns.read(rows)
    gaps.estimate(z, missing)
    return z


def check_options(spec: Spec, cohort: Cohort, options: TrainingOptions) -> None:
    is_number = spec.outcome.task is TaskKind.NUMBER
    if options.prevalence is not None and spec.outcome.task is not TaskKind.TWO_CLASSES:
        raise InvalidInput("A prevalence applies only to an outcome of two classes. Leave it out.")
    if is_number and options.needs_classes:
        raise InvalidInput(
            "--imbalance and --sigma-metric apply only to classes, and the outcome is a number."
        )
    if options.log_outcome and not (is_number and (cohort.outcomes > 0).all()):
        raise InvalidInput("--log-outcome needs an outcome that is a number above 0 in every row.")


def finish(prepared: Prepared, calibrated: Calibrated, findings: Findings) -> Fit:
    spec, cohort = prepared.spec, prepared.cohort
    notes = (*findings.notes, *cautions(spec, cohort, prepared.training, calibrated.held_out))
    calibrated = _at_prevalence(calibrated, prepared)
    threshold = (
        _youden(cohort.outcomes, calibrated.held_out) if spec.outcome.task is TaskKind.TWO_CLASSES else None
    )
    return Fit(spec, _assemble(prepared, calibrated), threshold, **vars(replace(findings, notes=notes)))


def _at_prevalence(calibrated: Calibrated, prepared: Prepared) -> Calibrated:
    """Sampling by outcome multiplies everyone's odds by one factor, so one shift of the logit undoes it."""
    if prepared.options.prevalence is None:
        return calibrated
    shift = np.array([0, logit(prepared.options.prevalence) - logit(_observed_rate(prepared.cohort))])
    ensemble = replace(calibrated.ensemble, intercept=calibrated.ensemble.intercept + shift)
    return replace(calibrated, ensemble=ensemble, held_out=calibrated.held_out + shift)


def _assemble(prepared: Prepared, calibrated: Calibrated) -> Model:
    spec, cohort, options, training = prepared.spec, prepared.cohort, prepared.options, prepared.training
    task, errors = spec.outcome.task, calibrated.held_out - training.targets
    as_served = replace(training, z=_completed(prepared.columns, prepared.gaps, cohort.rows))
    return Model(
        task=task,
        columns=prepared.columns,
        gaps=with_slopes(prepared.gaps, training.z, calibrated.held_out),
        ensemble=calibrated.ensemble,
        familiarity=fit_familiarity(spec, cohort.rows, prepared.columns, as_served, calibrated),
        rows=cohort.rows,
        outcomes=cohort.outcomes,
        event_rate=options.prevalence or _observed_rate(cohort) if task is TaskKind.TWO_CLASSES else None,
        number=_conformal(errors[:, 0], options.log_outcome) if task is TaskKind.NUMBER else None,
    )


def _observed_rate(cohort: Cohort) -> float:
    # A validation fold can lack a class altogether.
    return float(np.clip(cohort.outcomes.mean(), 0.5 / len(cohort), 1 - 0.5 / len(cohort)))


def _conformal(errors: Floats, logged: bool) -> NumberScale:
    """A new patient's error is as likely to take any place among the held-out errors as any other."""
    rank = min(math.ceil(COVERAGE * (len(errors) + 1)), len(errors))
    variance = max(float(np.mean(errors**2)), 1e-100)
    return NumberScale(logged, float(np.sort(np.abs(errors))[rank - 1]), variance)


def _youden(outcomes: Floats, held_out: Floats) -> float | None:
    """The held-out risk at and above which sensitivity plus specificity is greatest."""
    if outcomes.std() == 0:
        return None
    false_alarms, sensitivity, thresholds = roc_curve(outcomes, mean_of(held_out)[:, 1])
    # The first threshold is infinite: it calls nobody an event.
    return float(thresholds[1 + np.argmax((sensitivity - false_alarms)[1:])])
