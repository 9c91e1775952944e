"""What drives a case's score, and how similar patients fared."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nearcase.bundle.estimates import Estimates
from nearcase.bundle.model import Model
from nearcase.bundle.predictions import healthy_position
from nearcase.bundle.soundness import LEAST_ROWS
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.cohort import encode
from nearcase.domain.scores.prediction import DECIMALS, Driver, Explanation, SimilarCases
from nearcase.domain.spec import Spec, TaskKind
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.grnn import log_kernel

TYPICAL_VALUES = 10

Estimator = Callable[[Floats], Estimates]


def explain(spec: Spec, model: Model, cases: Sequence[Case], estimate: Estimator) -> list[Explanation]:
    """`estimate` is the function that scores are served by, so the effects are those of the served score."""
    if model not in _backgrounds:
        _backgrounds[model] = _Background(model)
    rows = encode(spec, [case.features for case in cases])
    return [
        _explain(spec, _backgrounds[model], case, row, estimate)
        for case, row in zip(cases, rows, strict=True)
    ]


class _Background:
    """The rows that a case is set against. The kernel's memory will not do: it may be merged or synthetic."""

    def __init__(self, model: Model) -> None:
        cohorts = [model.training] + ([] if model.appended is None else [model.appended.samples])
        self.scales = model.memory.scales
        self.points = np.concatenate([model.standardise(cohort.rows)[0] for cohort in cohorts]) * self.scales
        self.outcomes = np.concatenate([cohort.outcomes for cohort in cohorts])
        self.typical = [_typical_values(column) for column in model.rows.T]
        self.weights = np.ones(len(self.outcomes))
        if model.event_rate is not None:
            # A case-control table has too many events. Each row counts as often as it would among patients.
            rate, observed = model.event_rate, model.outcomes.mean()
            self.weights[: len(model.outcomes)] = np.where(
                model.outcomes, rate / observed, (1 - rate) / (1 - observed)
            )

    def nearest(self, z: Floats) -> Ints:
        exponents = log_kernel(z[None] * self.scales, self.points)[0]
        # Rows that tie with the last one all count, or the table's order would decide.
        return np.flatnonzero(exponents >= np.partition(exponents, -LEAST_ROWS)[-LEAST_ROWS] - 1e-9)


_backgrounds: WeakKeyDictionary[Model, _Background] = WeakKeyDictionary()


def _typical_values(column: Floats) -> tuple[Floats, Floats]:
    """Values that stand for the column, and the share of the rows that each stands for."""
    present = column[~np.isnan(column)]
    values, counts = np.unique(present, return_counts=True)
    if len(values) > TYPICAL_VALUES:
        middles = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES
        values, counts = np.unique(np.quantile(present, middles, method="nearest"), return_counts=True)
    return values, counts / max(counts.sum(), 1)


def _explain(
    spec: Spec, background: _Background, case: Case, row: Floats, estimate: Estimator
) -> Explanation:
    known = [at for at, feature in enumerate(spec.features) if feature.used and not np.isnan(row[at])]
    values, shares = (
        np.concatenate(parts) for parts in zip(*(background.typical[at] for at in known), strict=True)
    )
    changed = np.repeat(known, [len(background.typical[at][0]) for at in known])
    variants = np.tile(row, (1 + len(changed), 1))
    variants[np.arange(1, len(variants)), changed] = values
    estimates = estimate(variants)
    counted = _counted_classes(spec, estimates)
    scores = estimates.values if counted is None else estimates.values[:, counted].sum(axis=1)
    effects = np.bincount(changed, shares * (scores[0] - scores[1:])).round(DECIMALS)
    names = [feature.name for feature in spec.features]
    drivers = [Driver(names[at], case.features[names[at]], float(effects[at])) for at in known]
    return Explanation(
        tuple(sorted(drivers, key=lambda driver: -abs(driver.effect))),
        _similar_cases(background, estimates, counted),
    )


def _counted_classes(spec: Spec, estimates: Estimates) -> Ints | None:
    """Of several classes, those to explain: all but the healthy one, or else the predicted one."""
    if estimates.task is not TaskKind.SEVERAL_CLASSES:
        return None
    healthy = healthy_position(spec)
    if healthy is None:
        return np.array([estimates.link[0].argmax()])
    return np.delete(np.arange(len(spec.outcome.classes)), healthy)


def _similar_cases(background: _Background, estimates: Estimates, counted: Ints | None) -> SimilarCases:
    nearest = background.nearest(estimates.z[0])
    outcomes = background.outcomes[nearest]
    figures = outcomes if counted is None else np.isin(outcomes, counted)
    mean = round(float(np.average(figures, weights=background.weights[nearest])), DECIMALS)
    if estimates.task is TaskKind.NUMBER:
        return SimilarCases(len(nearest), mean_value=mean)
    return SimilarCases(len(nearest), event_rate=mean)
