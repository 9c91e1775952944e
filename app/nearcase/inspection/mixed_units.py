"""A column that is partly in another unit. On a logarithmic scale it is two like clusters, far apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from math import log

import numpy as np

from nearcase.domain.matching import fold
from nearcase.domain.spec.catalogue import CATALOGUE, guess_analyte
from nearcase.domain.spec.units import rescale
from nearcase.domain.wording import estimate
from nearcase.inspection.contrasts import outcome_contrast
from nearcase.inspection.findings import Certainty, TableFinding, how_to_ignore
from nearcase.inspection.proposals import question_of_leaving_out
from nearcase.kernels.arrays import Floats
from nearcase.specs.table_column import TableColumn
from nearcase.specs.time_column import words_in
from nearcase.tabular.columns import split_unit

# Pounds to kilograms is 2.2, and few units in clinical use are closer.
SMALLEST_FACTOR = 2.0
_PLAIN_FACTOR = 5.0
# In standard deviations within a cluster. A normal curve's halves are 2.7 apart, and a flat one's 3.5.
SMALLEST_DISTANCE = 4.5
# In standard deviations of the outcome. Disease parts two clusters so far, and two laboratories hardly do.
_DISEASE_DIFFERENCE = 1.3
_LEAST_VALUES = 20
_LEAST_IN_A_CLUSTER = 4


@dataclass(frozen=True)
class TwoClusters:
    """The median of each cluster, and the rows in the smaller."""

    usual: float
    other: float
    rows: int

    @property
    def factor(self) -> float:
        return max(self.usual / self.other, self.other / self.usual)

    def __str__(self) -> str:
        factor = estimate(self.factor, 2)
        side = "larger" if self.other > self.usual else "smaller"
        return (
            f"{self.rows:,} of its values are about {factor} times {side} than the rest, with few in between"
        )


def mixed_units(name: str, column: TableColumn, outcome: TableColumn) -> Iterator[TableFinding]:
    """Keeping such a column gives wrong scores and dropping it weaker ones, so neither is proposed."""
    if not (clusters := find_two_clusters(column.filled_values)):
        return
    header, is_upper = column.header, column.values > (clusters.usual * clusters.other) ** 0.5
    contrast = outcome_contrast(outcome, is_upper)
    is_disease = contrast.is_clear and abs(contrast.difference) > _DISEASE_DIFFERENCE
    if is_disease or not _could_be_a_conversion(clusters.factor, header):
        message = f"{clusters}. They are taken as real. If they are in another unit, convert them."
        yield TableFinding("two_clusters", Certainty.NOTE, header, message, ("features", name, "kind"))
        return
    message = (
        f"{clusters}. Are they in another unit? If so, convert them in the table, or leave the column "
        f"out with {how_to_ignore(header)}. If they are right, list it under [features] in a spec."
    )
    yield question_of_leaving_out("mixed_units", header, message, is_safe=False)


def _could_be_a_conversion(factor: float, header: str) -> bool:
    """A day's worst value, be it high or low, makes near clusters too, so a small factor must be known."""
    names = {guess_analyte(word) for word in (header, split_unit(header)[0], *words_in(header))}
    for name, analyte in CATALOGUE.items():
        if (measurement := analyte.measurement) and (name in names or name in fold(header)):
            first = next(iter(measurement.units))
            typical = [rescale(measurement.typical, first, unit, measurement) for unit in measurement.units]
            if any(0.75 < one / other / factor < 1.33 for one, other in permutations(typical, 2)):
                return True
    return factor >= _PLAIN_FACTOR


def find_two_clusters(values: Floats) -> TwoClusters | None:
    logs = np.sort(np.log(values[values > 0]))
    if len(logs) < _LEAST_VALUES or (values < 0).any():
        return None
    # The cut that leaves the least variance within the two parts (Otsu 1979).
    sizes = np.arange(1, len(logs))
    between = np.cumsum(logs - logs.mean())[:-1] ** 2 / (sizes * (len(logs) - sizes))
    cut = int(between.argmax()) + 1
    smaller, larger = sorted((logs[:cut], logs[cut:]), key=len)
    if min(len(np.unique(smaller)), len(np.unique(larger)) // 2) < _LEAST_IN_A_CLUSTER:
        return None
    usual, other = float(np.median(larger)), float(np.median(smaller))
    distance, spreads = abs(usual - other), (larger.std(), smaller.std())
    in_between = np.abs(logs - (usual + other) / 2) < distance / 10
    is_apart = distance > max(log(SMALLEST_FACTOR), SMALLEST_DISTANCE * spreads[0], 3 * spreads[1])
    if is_apart and in_between.sum() <= len(smaller) / 10:
        return TwoClusters(float(np.exp(usual)), float(np.exp(other)), len(smaller))
    return None
