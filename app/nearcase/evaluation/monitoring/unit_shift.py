"""Columns that look to be in another unit.

A change of unit multiplies every value, so it moves the whole column on a logarithmic scale. Sicker or
older patients move it too, but by less than it spreads.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, log, sqrt

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.values import stated_numbers
from nearcase.domain.errors import Problem
from nearcase.domain.spec import Feature, Kind, Outcome, Spec
from nearcase.domain.spec.units import convert, units_of
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.monitoring.column_comparison import FeatureColumn
from nearcase.kernels.arrays import Floats

# Pounds to kilograms is 2.2, and few units in clinical use are closer.
SMALLEST_FACTOR = 1.8
# In standard deviations of the logarithm: the least shift, and how many standard errors beyond it.
SMALLEST_SHIFT = 1.5
MARGIN = 3.0
FEWEST_PATIENTS = 3
# An equation has only its spec's examples to go by, and those may be unusual patients.
FACTOR_FROM_AN_EXAMPLE = 3.0
SHIFT_FROM_AN_EXAMPLE = 3.0
# A column with no more values than this is a count or a grade.
FEW_VALUES = 5


@dataclass(frozen=True)
class _Magnitude:
    """How large a column's values are. A zero is zero in any unit, so it is not counted."""

    log_median: float
    log_spread: float
    patients: int


def unit_shifts(spec: Spec, site: Cohort, *references: Cohort) -> list[Problem]:
    """Each column is held against the first of the references that has enough of it."""
    problems = []
    for position, feature in enumerate(spec.features):
        if not (feature.used and feature.kind is Kind.NUMBER):
            continue
        usual = _usual_size([FeatureColumn.of(reference, position) for reference in references])
        found = _size(FeatureColumn.of(site, position), FEWEST_PATIENTS)
        if usual and found and _is_shifted(usual, found):
            problems.append(Problem(_message(feature, usual, found), field=feature.name))
        elif found and not usual and (stated := _far_from_all(stated_numbers(spec, feature), found)):
            problems.append(
                Problem(_message(feature, stated, found, "the spec's examples"), field=feature.name)
            )
    return problems


def outcome_unit_shift(outcome: Outcome, site: Floats, *references: Floats) -> Problem | None:
    """The same test for a numeric outcome. Each of the site's values is a patient's."""
    found, *usual = (FeatureColumn(values, np.arange(len(values))) for values in (site, *references))
    usual_size, size = _usual_size(usual), _size(found, FEWEST_PATIENTS)
    if not (usual_size and size and _is_shifted(usual_size, size)):
        return None
    return Problem(f"{_cause(usual_size, size)} {_conversion(outcome.unit)}", field=outcome.column)


def _usual_size(references: Sequence[FeatureColumn]) -> _Magnitude | None:
    sizes = [size for column in references if (size := _size(column, SMALLEST_GROUP))]
    # A few rows can lie close together by chance, so the widest spread counts.
    return replace(sizes[0], log_spread=max(size.log_spread for size in sizes)) if sizes else None


def _far_from_all(stated: Sequence[float], found: _Magnitude) -> _Magnitude | None:
    """The nearest of the spec's own values, if even that would be an outlier in the column."""
    logs = [log(abs(value)) for value in stated if value]
    nearest = min(logs, key=lambda each: abs(each - found.log_median), default=found.log_median)
    reach = max(log(FACTOR_FROM_AN_EXAMPLE), SHIFT_FROM_AN_EXAMPLE * found.log_spread)
    is_far = found.patients >= SMALLEST_GROUP and abs(nearest - found.log_median) > reach
    return _Magnitude(nearest, found.log_spread, 1) if is_far else None


def _size(column: FeatureColumn, fewest_patients: int) -> _Magnitude | None:
    column = column.where(np.abs(column.values) > 0)
    if column.patients < fewest_patients:
        return None
    logs = np.log(np.abs(column.values))
    # The middle two thirds span two standard deviations of a normal curve, and ignore outliers.
    low, median, high = np.quantile(logs, [0.16, 0.5, 0.84])
    spread = (high - low) / 2
    if len(np.unique(logs)) <= FEW_VALUES:
        # One step up a short scale can double the value.
        spread = max(spread, log(2))
    return _Magnitude(float(median), float(spread), column.patients)


def _is_shifted(usual: _Magnitude, found: _Magnitude) -> bool:
    shift = abs(found.log_median - usual.log_median)
    error = sqrt(1 / usual.patients + 1 / found.patients)
    return shift > max(log(SMALLEST_FACTOR), usual.log_spread * (SMALLEST_SHIFT + MARGIN * error))


def _message(feature: Feature, usual: _Magnitude, found: _Magnitude, than: str = "before") -> str:
    cause = _cause(usual, found, than)
    if unit := _likely_unit(feature, usual, found):
        return f'{cause} If they are in {unit}, say so: write the header as "{feature.name} ({unit})".'
    return f"{cause} {_conversion(feature.unit)}"


def _cause(usual: _Magnitude, found: _Magnitude, than: str = "before") -> str:
    shift = found.log_median - usual.log_median
    extent = (
        f"about {float(f'{exp(abs(shift)):.2g}'):,g} times" if found.patients >= SMALLEST_GROUP else "far"
    )
    return (
        f"its values are {extent} {'larger' if shift > 0 else 'smaller'} than {than}, as if in another unit."
    )


def _conversion(unit: str | None) -> str:
    return f"Convert them to {unit or 'the unit that the model takes'}."


def _likely_unit(feature: Feature, usual: _Magnitude, found: _Magnitude) -> str | None:
    for unit in units_of(feature)[1:]:
        converted = convert(exp(found.log_median), unit, feature)
        if converted > 0 and abs(log(converted) - usual.log_median) < log(SMALLEST_FACTOR):
            return unit
    return None
