"""How much each feature moves the served score, and which way: partial dependence (Friedman 2001)."""

from dataclasses import dataclass

import numpy as np

from nearcase.bundle.predictor import Predictor
from nearcase.domain import wording
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.scores.prediction import DECIMALS
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.model_card import EffectPoint, FeatureEffect
from nearcase.kernels.arrays import Bools, Floats, evenly_spaced

BANDS = 6
# A table with more features than this gets half the bands.
MANY_FEATURES = 30
MOST_LEVELS = 8
# Each patient is scored at each value of each feature. As many are taken as keep the scores near this count.
SCORES = 1200


@dataclass(frozen=True)
class _Setting:
    """A value that a feature is set to, and the rows that it stands for."""

    value: float
    rows: Bools


def feature_effects(spec: Spec, model: Predictor, cohort: Cohort) -> tuple[FeatureEffect, ...]:
    """An effect for each used feature, the most important first."""
    bands = BANDS if sum(feature.used for feature in spec.features) <= MANY_FEATURES else BANDS // 2
    settings = {
        at: _settings(feature, cohort, cohort.rows[:, at], bands)
        for at, feature in enumerate(spec.features)
        # A start may use a feature that no row has.
        if feature.used and not np.isnan(cohort.rows[:, at]).all()
    }
    patients = np.unique(cohort.groups)
    count = max(SCORES // sum(map(len, settings.values())), SMALLEST_GROUP)
    chosen, weights = patients[evenly_spaced(len(patients), count)], model.task.population_weights(cohort)

    def effect(at: int) -> FeatureEffect:
        feature, values = spec.features[at], np.array([setting.value for setting in settings[at]])
        rows = np.repeat(cohort.rows[chosen], len(values), axis=0)
        rows[:, at] = np.tile(values, len(chosen))
        scores = model.predict(EncodedCases(rows)).values.reshape(len(chosen), len(values), -1)
        shares = np.array([weights[setting.rows].sum() for setting in settings[at]]) / weights.sum()
        changes = scores - np.average(scores, axis=1, weights=shares, keepdims=True)
        importance = np.average(np.abs(changes).max(axis=2) @ shares, weights=weights[chosen])
        shape = np.average(changes, axis=0, weights=weights[chosen]).round(DECIMALS).tolist()
        points = tuple(
            EffectPoint(*_named(feature, setting.value), tuple(change))
            for setting, change in zip(settings[at], shape, strict=True)
            if cohort.patients(setting.rows) >= SMALLEST_GROUP
        )
        return FeatureEffect(feature.name, round(float(importance), DECIMALS), points)

    return tuple(sorted(map(effect, settings), key=lambda each: -each.importance))


def _settings(feature: Feature, cohort: Cohort, column: Floats, bands: int) -> list[_Setting]:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    settings = _bands(cohort, column, bands) if feature.kind is Kind.NUMBER and len(values) > bands else []
    if len(settings) < 2:
        commonest = np.sort(values[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
        settings = [_Setting(value, column == value) for value in commonest.tolist()]
    if feature.informative_absence and np.isnan(column).any():
        settings.append(_Setting(np.nan, np.isnan(column)))
    return settings


def _bands(cohort: Cohort, column: Floats, count: int) -> list[_Setting]:
    """About `count` bands of the values, each of ten patients or more."""
    is_present = ~np.isnan(column)
    edges = np.quantile(column[is_present], np.arange(1, count) / count)
    # A value that many share is an edge, and so gets a band to itself.
    positions = np.searchsorted(edges, column, "left") + np.searchsorted(edges, column, "right")
    least_rows = is_present.sum() / (4 * count)
    bands: list[Bools] = []
    waiting = np.zeros(len(column), dtype=np.bool_)
    for position in np.unique(positions[is_present]):
        waiting = waiting | (is_present & (positions == position))
        if waiting.sum() >= least_rows and cohort.patients(waiting) >= SMALLEST_GROUP:
            bands.append(waiting)
            waiting = np.zeros_like(waiting)
    if bands:
        bands[-1] |= waiting
    return [_Setting(_middle(cohort, column, band), band) for band in bands]


def _middle(cohort: Cohort, column: Floats, band: Bools) -> float:
    """The band's median if ten patients share it, and otherwise its mean, so it is nobody's own value.

    Where nearly all share one value, the mean would give away the few who do not.
    """
    median = float(np.median(column[band]))
    return median if cohort.patients(column == median) >= SMALLEST_GROUP else float(column[band].mean())


def _named(feature: Feature, value: float) -> tuple[str, float | None]:
    if np.isnan(value):
        return "missing", None
    if feature.kind is Kind.NUMBER:
        return (f"{value:z,.0f}" if value.is_integer() else wording.estimate(value)), float(f"{value:.4g}")
    return wording.value(feature.categories[int(value)].name if feature.categories else value, feature), None
