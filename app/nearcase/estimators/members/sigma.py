"""One bandwidth for all columns, chosen from a grid by leave-one-out score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import f1_score, r2_score, roc_auc_score

from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats, spread_out
from nearcase.kernels.grnn import Memory, Owners
from nearcase.tasks.classes import Categorical
from nearcase.tasks.number import Gaussian

SIGMAS = np.logspace(-2, 0.7, 20)
# A wider kernel is smoother, so it is taken when it costs little.
WIDENING = 1.5
MOST_COST_OF_WIDENING = 0.01
MOST_JUDGED_ROWS = 2000


@dataclass(frozen=True)
class SigmaCurve:
    sigmas: tuple[float, ...]
    # Leave-one-out, and higher is better.
    scores: tuple[float, ...]
    metric: str
    chosen: float


def choose_sigma(training: TrainingSet, memory: Memory, owners: Owners, by_f1: bool = False) -> SigmaCurve:
    """Each sigma's score, and the one chosen. `memory` holds the training rows at a sigma of 1."""
    judged = training.take(spread_out(len(training), MOST_JUDGED_ROWS))
    metric, score = ("F1", _f1) if by_f1 else _METRICS[type(training.likelihood)]
    score_at = _scorer(judged, memory, owners, score)
    scores = [score_at(sigma) for sigma in SIGMAS]
    best = float(SIGMAS[np.argmax(scores)])
    is_cheap = max(scores) - score_at(WIDENING * best) <= MOST_COST_OF_WIDENING
    return SigmaCurve(tuple(SIGMAS.tolist()), tuple(scores), metric, WIDENING * best if is_cheap else best)


def at_sigma(memory: Memory, sigma: float) -> Memory:
    """The same memory, whose sigma was 1."""
    return Memory(memory.scales / sigma, memory.points / sigma, memory.targets, memory.weights)


def _scorer(
    judged: TrainingSet, memory: Memory, owners: Owners, score: Callable[[Floats, Floats], float]
) -> Callable[[float], float]:
    def score_at(sigma: float) -> float:
        return float(
            score(judged.targets, at_sigma(memory, sigma).recall(judged.z, (owners, judged.groups))[0])
        )

    return score_at


def _auc(targets: Floats, means: Floats) -> float:
    """The event's AUC or, for several classes, the mean of each class's against the rest."""
    classes = [1] if targets.shape[1] == 2 else range(targets.shape[1])
    areas = [roc_auc_score(targets[:, at], means[:, at]) for at in classes if 0 < targets[:, at].mean() < 1]
    return float(np.mean(areas)) if areas else 0.5


def _f1(targets: Floats, means: Floats) -> float:
    average = "binary" if targets.shape[1] == 2 else "macro"
    return float(f1_score(targets.argmax(axis=1), means.argmax(axis=1), average=average, zero_division=0))


_METRICS = {Categorical: ("AUC", _auc), Gaussian: ("R²", r2_score)}
