"""A kernel's width by leave-one-out: learnt for each column, or chosen from a grid for all of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import f1_score, r2_score, roc_auc_score

from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats, blocks, evenly_spaced
from nearcase.kernels.grnn import Memory, PointOwners, SigmaSearch, exponentiate
from nearcase.tasks.classes import Categorical
from nearcase.tasks.number import Gaussian

# Holds the log bandwidths together. A weaker penalty overfits tables with few events.
SPREAD_PENALTY = 40.0
GAIN_PENALTY = 0.25
# The cost of a step grows with the square of the rows, and more rows than this hardly move the bandwidths.
MOST_ROWS = 2000
ROWS_IN_A_BLOCK = 64
MOST_STEPS = 40
LOG_SCALE_BOUNDS = (-6.0, 4.0)

SIGMAS = np.logspace(-2, 0.7, 20)
# A wider kernel is smoother, so it is taken when it costs little.
WIDENING = 1.5
MOST_COST_OF_WIDENING = 0.01
MOST_JUDGED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Bandwidths:
    scales: Floats
    # The kernel's link is best read as `gain * link + offset`.
    gain: float
    offset: Floats


class LeaveOneOutLoss:
    """The penalised loss and its gradient, at (log scales, gain, offsets). Patients leave whole."""

    def __init__(self, training: TrainingSet, precision: type[np.floating[Any]]) -> None:
        self.likelihood, self.targets, self.precision = training.likelihood, training.targets, precision
        self.z = (training.z - training.z.mean(axis=0)).astype(precision)
        self.squares = self.z**2
        self.counted = np.column_stack([self.targets, np.ones(len(training))]).astype(precision)
        owners = PointOwners.of(training.groups)
        self.blocks = [
            (block, owners.pairs(training.groups[block])) for block in blocks(len(training), ROWS_IN_A_BLOCK)
        ]
        self.weights = np.empty((len(training), len(training)), dtype=precision)

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        columns = self.z.shape[1]
        log_scales, gain, offset = parameters[:columns], parameters[columns], parameters[columns + 1 :]
        squared_scales = np.exp(2 * log_scales)
        means, totals = self._means(squared_scales)
        link = self.likelihood.link_of(means)
        loss, by_link = self.likelihood.loss_and_slope(gain * link + offset, self.targets)
        by_mean = self.likelihood.slope_by_mean(gain * by_link, means)
        spread = log_scales - log_scales.mean()
        penalty = (SPREAD_PENALTY * spread @ spread + GAIN_PENALTY * (gain - 1) ** 2) / 2
        by_log_scale = -squared_scales * self._pull(by_mean / totals, means) + SPREAD_PENALTY * spread
        by_gain = np.vdot(by_link, link) + GAIN_PENALTY * (gain - 1)
        return loss + penalty, np.concatenate([by_log_scale, [by_gain], by_link.sum(axis=0)])

    def _means(self, squared_scales: Floats) -> tuple[Floats, Floats]:
        queries = np.column_stack([self.z * squared_scales, np.ones(len(self.z))]).astype(self.precision)
        lifted = np.vstack([self.z.T, -0.5 * self.squares @ squared_scales]).astype(self.precision, order="C")
        sums = np.empty(self.counted.shape)
        for block, own in self.blocks:
            weights = np.matmul(queries[block], lifted, out=self.weights[block])
            weights[own] = np.finfo(self.precision).min / 2
            exponentiate(weights)
            sums[block] = weights @ self.counted
        return sums[:, :-1] / sums[:, -1:], sums[:, -1:]

    def _pull(self, by_sum: Floats, means: Floats) -> Floats:
        """For each column, the sum over pairs of d loss / d exponent times the squared difference."""
        by_count = np.column_stack([by_sum, -np.vecdot(by_sum, means)]).astype(self.precision)
        inflow, cross = np.zeros(len(self.z)), np.zeros(self.z.shape[1])
        for block, _ in self.blocks:
            by_exponent = by_count[block] @ self.counted.T
            by_exponent *= self.weights[block]
            inflow += by_exponent.sum(axis=0)
            cross += (self.z[block] * (by_exponent @ self.z)).sum(axis=0)
        # Each query's derivatives sum to zero, so its own squares drop out.
        return np.asarray(inflow @ self.squares - 2 * cross)


def learn_bandwidths(training: TrainingSet) -> Bandwidths:
    """The bandwidth of each column that gives the least penalised leave-one-out loss."""
    training = training.subsample(MOST_ROWS)
    centre, spread = training.likelihood.units(training.targets)
    # Single precision halves the time, and a search needs no more. Predictions are made in double.
    loss = LeaveOneOutLoss(replace(training, targets=(training.targets - centre) / spread), np.float32)
    columns, outputs = training.z.shape[1], training.likelihood.outputs(training.targets)
    start = np.concatenate([np.full(columns, np.log(2 / np.sqrt(columns))), [1.0], np.zeros(outputs)])
    bounds = [LOG_SCALE_BOUNDS] * columns + [(0.0, np.inf)] + [(-np.inf, np.inf)] * outputs
    options = {"maxiter": MOST_STEPS, "ftol": 1e-4}
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    gain = float(best[columns])
    return Bandwidths(np.exp(best[:columns]), gain, best[columns + 1 :] * spread + centre * (1 - gain))


def choose_sigma(
    training: TrainingSet, memory: Memory, owners: PointOwners, by_f1: bool = False
) -> SigmaSearch:
    """Each sigma's score, and the one chosen. `memory` holds the training rows at a sigma of 1."""
    judged = training.take(evenly_spaced(len(training), MOST_JUDGED_ROWS))
    metric, score = ("F1", _f1) if by_f1 else _METRICS[type(training.likelihood)]

    def score_at(sigma: float) -> float:
        means = memory.at_sigma(sigma).query(judged.z, (owners, judged.groups))[0]
        return float(score(judged.targets, means))

    scores = [score_at(sigma) for sigma in SIGMAS]
    best = float(SIGMAS[np.argmax(scores)])
    is_cheap = max(scores) - score_at(WIDENING * best) <= MOST_COST_OF_WIDENING
    return SigmaSearch(tuple(SIGMAS.tolist()), tuple(scores), metric, WIDENING * best if is_cheap else best)


def _auc(targets: Floats, means: Floats) -> float:
    """The event's AUC or, for several classes, the mean of each class's against the rest."""
    classes = [1] if targets.shape[1] == 2 else range(targets.shape[1])
    areas = [roc_auc_score(targets[:, at], means[:, at]) for at in classes if 0 < targets[:, at].mean() < 1]
    return float(np.mean(areas)) if areas else 0.5


def _f1(targets: Floats, means: Floats) -> float:
    average = "binary" if targets.shape[1] == 2 else "macro"
    return float(f1_score(targets.argmax(axis=1), means.argmax(axis=1), average=average, zero_division=0))


_METRICS = {Categorical: ("AUC", _auc), Gaussian: ("R²", r2_score)}
