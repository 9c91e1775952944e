"""Learning how features become standardised columns."""

from dataclasses import replace

import numpy as np
from scipy.stats import yeojohnson_normmax

from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.standardiser import ABSENT, VALUE, PowerTransform, Standardiser, yeo_johnson

MOST_VALUES_LEFT_STRAIGHT = 5
# A rare flag has a tiny standard deviation, and dividing by that would let it rule the distance.
LEAST_FLAG_SPREAD = 0.4
# A distance from the median, in widths of the middle 90% of the values.
GROSS_ERROR = 20
POWER_BOUNDS = (-3.0, 5.0)


def plain_columns(spec: Spec, rows: Floats) -> Standardiser:
    """Mean and mode imputation, one-hot categories and z-scores."""
    columns = _unscaled(spec, rows)
    usual = [_mean_or_mode(feature, column) for feature, column in zip(spec.features, rows.T, strict=True)]
    fill = np.where(columns.level == ABSENT, 1.0, columns.transform(np.array([usual]))[0])
    columns = replace(columns, fill=fill)
    values = columns.transform(rows)
    return _standardised(columns, values.mean(axis=0), values.std(axis=0))


def shaped_columns(spec: Spec, rows: Floats, straight: bool = False) -> Standardiser:
    """One-hot categories, and numbers that are symmetric and softly clipped unless kept `straight`."""
    columns = _unscaled(spec, rows)
    distinct = np.array([len(present_values(column)) for column in rows.T])[columns.source]
    bent = np.flatnonzero((columns.level == VALUE) & (distinct > MOST_VALUES_LEFT_STRAIGHT) & (not straight))
    columns = replace(columns, bend=_bend(bent, rows[:, columns.source[bent]]) if len(bent) else None)
    values, gaps = columns.read(rows)
    columns = replace(columns, fill=np.where(columns.level == ABSENT, 1.0, values.mean(axis=0, where=~gaps)))
    values = columns.transform(rows)
    # Counting the filled cells would shrink a mostly missing number's spread, and blow up its few values.
    spread = np.where(
        columns.level == VALUE,
        values.std(axis=0, where=~gaps),
        np.maximum(values.std(axis=0), LEAST_FLAG_SPREAD),
    )
    return _standardised(columns, values.mean(axis=0), spread)


def count_columns(spec: Spec, rows: Floats) -> int:
    """The slopes that a regression on every feature would fit. One that training left out was tried too."""
    count = 0
    for feature, column in zip(spec.features, rows.T, strict=True):
        contrasts = max(len(present_values(column)) - 1, 0)
        count += min(contrasts, 1) if feature.kind is Kind.NUMBER else contrasts
        count += feature.informative_absence and bool(np.isnan(column).any())
    return count


def column_names(spec: Spec, columns: Standardiser) -> list[str]:
    """A name for each standardised column, such as "pain = severe"."""
    return [_name(spec.features[at], level) for at, level in zip(columns.source, columns.level, strict=True)]


def present_values(column: Floats) -> Floats:
    """The column's distinct values, sorted and without gaps. Shape (values,)."""
    return np.unique(column[~np.isnan(column)])


def _name(feature: Feature, level: int) -> str:
    if level == ABSENT:
        return f"{feature.name} is missing"
    return f"{feature.name} = {feature.categories[level].name}" if feature.categories else feature.name


def _unscaled(spec: Spec, rows: Floats) -> Standardiser:
    pairs = []
    for at, feature in enumerate(spec.features):
        if feature.used:
            pairs += [(at, level) for level in _levels(feature, rows[:, at])]
            if feature.informative_absence and np.isnan(rows[:, at]).any():
                pairs.append((at, ABSENT))
    source, level = np.array(pairs).T
    zeros = np.zeros(len(pairs))
    return Standardiser(source, level, None, centre=zeros, spread=zeros + 1, fill=zeros)


def _levels(feature: Feature, column: Floats) -> list[int]:
    if feature.kind is Kind.NUMBER:
        return [VALUE]
    seen = [int(level) for level in present_values(column)]
    return seen[1:] if len(seen) == 2 else seen


def _mean_or_mode(feature: Feature, column: Floats) -> float:
    present = column[~np.isnan(column)]
    if not feature.used:
        return 0.0
    return float(present.mean() if feature.kind is Kind.NUMBER else np.bincount(present.astype(int)).argmax())


def _standardised(columns: Standardiser, centre: Floats, spread: Floats) -> Standardiser:
    spread = np.where(spread > 0, spread, 1.0)
    return replace(columns, centre=centre, spread=spread, fill=(columns.fill - centre) / spread)


def _bend(columns: Ints, values: Floats) -> PowerTransform:
    low, median, high = np.nanquantile(values, [0.05, 0.5, 0.95], axis=0)
    # One slip of the keyboard must not set the scale, and squeeze all other patients into a point.
    reach = np.where(high > low, GROSS_ERROR * (high - low), np.inf)
    values = np.clip(values, median - reach, median + reach)
    centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    standard = (values - centre) / spread
    power = np.clip([yeojohnson_normmax(column[~np.isnan(column)]) for column in standard.T], *POWER_BOUNDS)
    # The transform divides by the power and by 2 minus it.
    power[np.isin(power, (0, 2))] += 1e-9
    bent = yeo_johnson(standard, power)
    return PowerTransform(columns, centre, spread, power, np.nanmean(bent, axis=0), np.nanstd(bent, axis=0))
