"""The usual published GRNN recipe, with a calibration step at its end."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from nearcase.domain.scores.prediction import Notice
from nearcase.estimators.members.bandwidths import choose_sigma
from nearcase.estimators.members.calibration import CalibratedEnsemble, calibrated_memory
from nearcase.estimators.training_set import TrainingSet
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.model_card import LearntParameters
from nearcase.kernels.arrays import Ints
from nearcase.kernels.grnn import Memory, PointOwners, merge
from nearcase.training.fitting.assembly import RecipeInput, RecipeOutput
from nearcase.training.recipes.options import Imbalance, SigmaMetric, TrainingOptions

SMOTE_NEIGHBOURS = 5


def textbook(prepared: RecipeInput) -> RecipeOutput:
    """The calibrated GRNN of one sigma, and the search that chose it."""
    training, options = prepared.training, prepared.options
    balanced = _balanced(training, options.imbalance)
    curve = choose_sigma(training, *balanced, by_f1=options.sigma_metric == SigmaMetric.F1)
    calibrated = calibrated_memory(training, partial(_remember, options, curve.chosen))
    notes: tuple[Notice, ...] = ()
    if options.prune_to is not None and options.prune_to < len(balanced[0].points):
        whole = calibrated_memory(training, partial(_remember, replace(options, prune_to=None), curve.chosen))
        notes = (_cost_of_pruning(prepared, whole, calibrated),)
    return RecipeOutput(calibrated, LearntParameters(sigma_search=curve), notes)


def _remember(options: TrainingOptions, sigma: float, training: TrainingSet) -> tuple[Memory, PointOwners]:
    memory, owners = _balanced(training, options.imbalance)
    memory, slots = merge(memory, options.prune_to or len(memory.points))
    return memory.at_sigma(sigma), PointOwners.of(owners.groups, slots[owners.slots])


def _balanced(training: TrainingSet, imbalance: Imbalance) -> tuple[Memory, PointOwners]:
    if imbalance == Imbalance.SMOTE:
        return _smote(training)
    weights = training.likelihood.balance(training.targets) if imbalance == Imbalance.WEIGHTS else None
    memory = Memory.of(training.z, training.targets, np.ones(training.z.shape[1]), weights)
    return memory, PointOwners.of(training.groups)


def _smote(training: TrainingSet) -> tuple[Memory, PointOwners]:
    """A memory with each class filled up by points between neighbours (Chawla et al. 2002).

    A made-up point belongs to both of its parents, so leaving a patient out leaves out what was made of them.
    """
    random = np.random.default_rng(training.seed)
    real = np.arange(len(training))
    classes = [np.flatnonzero(column) for column in training.targets.T]
    largest = max(map(len, classes))
    pairs = [
        _parents(training, rows, largest - len(rows), random) for rows in classes if 1 < len(rows) < largest
    ]
    first, second = np.hstack([np.stack([real, real]), *pairs])
    z = training.z[first] + random.random((len(first), 1)) * (training.z[second] - training.z[first])
    owners = PointOwners.of(training.groups[np.append(first, second)], np.tile(np.arange(len(z)), 2))
    return Memory.of(z, training.targets[first], np.ones(z.shape[1])), owners


def _parents(training: TrainingSet, rows: Ints, count: int, random: np.random.Generator) -> Ints:
    search = NearestNeighbors(n_neighbors=min(SMOTE_NEIGHBOURS, len(rows) - 1)).fit(training.z[rows])
    neighbours = search.kneighbors(return_distance=False)
    first = random.integers(len(rows), size=count)
    return rows[np.stack([first, neighbours[first, random.integers(neighbours.shape[1], size=count)]])]


def _cost_of_pruning(prepared: RecipeInput, whole: CalibratedEnsemble, pruned: CalibratedEnsemble) -> Notice:
    task, evaluator = prepared.task, evaluator_for(prepared.spec.outcome)
    values = (task.values(task.served_link(each.held_out, None)) for each in (whole, pruned))
    predictions = (Predictions(each, prepared.cohort.outcomes) for each in values)
    (measure, before), (_, after) = (evaluator.figures(each).error for each in predictions)
    return Notice(
        "pruned",
        f"Pruning the memory from {len(whole.ensemble.memory.points):,} rows to "
        f"{len(pruned.ensemble.memory.points):,} centres took {measure} from {before} to {after}.",
    )
