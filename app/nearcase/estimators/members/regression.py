"""The blend's regression: ridge on the columns, with gentle curves where the evidence asks for them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearcase.estimators.members.ridge import Ridge, VariancePrior
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.newton import Observations
from nearcase.kernels.regression import Regression, radial_basis

KNOTS = np.linspace(-3, 3, 9)
TERMS_IN_A_CURVE = 3
# A column is curved unless its three commonest values cover this share of the rows.
MOST_SHARE_OF_THREE_VALUES = 0.9
# With more, the fit would be slow and the curves no better than noise.
MOST_CURVES = 100
# The prior variance of a curve, as a share of a slope's.
CURVE_SHARE = 0.15
# The strength of a prior on a variance, as a number of well-determined terms.
WEAK, FIRM = 0.5, 4.0
# Refits are cheap, and with many folds the held-out links are nearly those of the whole fit.
FOLDS = 10


@dataclass(frozen=True, eq=False)
class Curve:
    """A few smooth terms of one column, from which its straight line has been taken out."""

    from_basis: Floats
    from_line: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """The terms for a column with these values."""
        # A whitened basis with equal priors makes a Gaussian process. Its roughest shapes are of no use.
        sizes, shapes = np.linalg.eigh(radial_basis(KNOTS, KNOTS))
        whitened = (shapes / np.sqrt(sizes))[:, -2 * TERMS_IN_A_CURVE :]
        line, terms = with_intercept(values), radial_basis(values, KNOTS) @ whitened
        straight = np.linalg.lstsq(line, terms)[0]
        rest = terms - line @ straight
        variances, directions = np.linalg.eigh(rest.T @ rest / len(rest))
        main = directions[:, -TERMS_IN_A_CURVE:] / np.sqrt(max(variances[-TERMS_IN_A_CURVE:].sum(), 1e-8))
        return cls(whitened @ main, -straight @ main)

    def terms(self, values: Floats) -> Floats:
        """The terms at each value, of shape (values, TERMS_IN_A_CURVE)."""
        return radial_basis(values, KNOTS) @ self.from_basis + with_intercept(values) @ self.from_line


def fit_regression(training: TrainingSet) -> tuple[Regression, Floats]:
    """The regression, and its held-out link, of shape (rows, outputs)."""
    curved = _columns_to_curve(training.z)
    curves = [Curve.of(training.z[:, column]) for column in curved]
    design, served = (_design(z, curved, curves) for z in (training.z, training.served))
    likelihood = training.likelihood
    centre, spread = likelihood.units(training.targets)
    fits = [_fit_output(training, each, served) for each in likelihood.regressions(design, training.targets)]
    weights, held_out = (
        likelihood.all_scores(np.column_stack(part) * spread) for part in zip(*fits, strict=True)
    )
    weights[0] += centre
    return _as_arrays(weights, curved, curves), likelihood.link_of_scores(held_out + centre)


def _design(z: Floats, curved: Ints, curves: list[Curve]) -> Floats:
    terms = [curve.terms(values) for curve, values in zip(curves, z.T[curved], strict=True)]
    return np.hstack([with_intercept(z), *terms])


def with_intercept(values: Floats) -> Floats:
    """The values after a column of ones, of shape (rows, 1 + columns)."""
    return np.column_stack([np.ones(len(values)), values])


def _columns_to_curve(z: Floats) -> Ints:
    commonest = np.array([np.sort(np.unique(column, return_counts=True)[1])[-3:].sum() for column in z.T])
    curved = np.flatnonzero(commonest < MOST_SHARE_OF_THREE_VALUES * len(z))
    return curved if len(curved) <= MOST_CURVES else curved[:0]


def _fit_output(training: TrainingSet, observations: Observations, served: Floats) -> tuple[Floats, Floats]:
    """One output's weights, and its held-out score for each row."""
    ridge = Ridge.by_evidence(observations, variance_prior(training.z, observations))
    weights, held_out = ridge.solve(), np.empty(len(training))
    for kept, held in training.folds(FOLDS):
        held_out[held] = served[held] @ ridge.solve(kept, weights)
    return weights, held_out


def variance_prior(z: Floats, observations: Observations) -> VariancePrior:
    """A variance for each column, narrowed down from one for all, then one for flags and for numbers."""
    columns = z.shape[1]
    lines = replace(observations, design=observations.design[:, : 1 + columns])
    alike = VariancePrior(np.zeros(columns, dtype=np.int64), np.array([1 / columns]), np.array([WEAK]))
    overall = Ridge.by_evidence(lines, alike).variances[1]
    is_flag = np.array([len(np.unique(column)) <= 2 for column in z.T], dtype=np.int64)
    by_kind = Ridge.by_evidence(lines, VariancePrior(is_flag, np.full(2, overall), np.full(2, FIRM)))
    group = np.minimum(np.arange(observations.design.shape[1] - 1), columns)
    return VariancePrior(
        group, np.append(by_kind.variances[1:], CURVE_SHARE * overall), np.full(columns + 1, FIRM)
    )


def _as_arrays(weights: Floats, curved: Ints, curves: list[Curve]) -> Regression:
    straight = len(weights) - TERMS_IN_A_CURVE * len(curves)
    lines, heights = weights[:straight].copy(), np.empty((len(curves), len(KNOTS), weights.shape[1]))
    for at, own in enumerate(weights[straight:].reshape(len(curves), TERMS_IN_A_CURVE, weights.shape[1])):
        heights[at] = curves[at].from_basis @ own
        lines[[0, 1 + curved[at]]] += curves[at].from_line @ own
    return Regression(lines[0], lines[1:], curved, KNOTS, heights)
