"""Numbers that stand for "not recorded": 999, -9, an age of 300, or a glucose of 0."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np

from nearcase.domain.matching import fold
from nearcase.domain.spec.catalogue import CATALOGUE, Measurement, guess_analyte
from nearcase.domain.spec.units import rescale
from nearcase.domain.wording import estimate
from nearcase.inspection.contrasts import outcome_contrast
from nearcase.inspection.findings import Answer, TableFinding, correction
from nearcase.inspection.proposals import question
from nearcase.kernels.arrays import Floats
from nearcase.specs.table_column import TableColumn
from nearcase.tabular.columns import split_unit

# Fewer rows than this are a spike by chance.
SPIKE = 3
# Fewer values than this say little of where a column ends.
LEAST_VALUES = 20
# A column with this many different values is a measurement, and not a grade or a choice of doses.
_CONTINUOUS = 10
_MOST_CODES = 4
_MANY_ZEROS = 8
_CODE = re.compile(r"-?(9+[6-9]?(\.9+)?|7{2,}|8{2,}(\.8+)?|6{3,})|-[1-9]|-10*")
_RUNS_OF_NINES = (99, 99.9, 999, 999.9, 9999, 99999)
_AGES = set(map(fold, ["alter", "âge", "edad", "età", "idade", "leeftijd", "ålder", "wiek", "возраст"]))
# Of these, none at all is an ordinary amount.
_AMOUNT = re.compile(
    r"pack|smok|cig|alcohol|drink|dos[ei]|years|days|count|number|score|烟|酒|剂量", re.IGNORECASE
)


@dataclass(frozen=True)
class SuspectCode:
    value: float
    rows: int
    is_sure: bool


def looks_like_a_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def missing_codes(
    name: str, column: TableColumn, suspects: list[SuspectCode], outcome: TableColumn
) -> Iterator[TableFinding]:
    """A correction for the codes that are sure, and a question about any others."""
    place, sure = ("features", name, "missing"), [each for each in suspects if each.is_sure]
    if sure:
        message = (
            f"{_in_rows(sure)} is read as missing, since it lies apart from all the other values. "
            "If it is real, write missing = [] for it in a spec."
        )
        yield correction("missing_code", column.header, message, {place: _codes(sure)})
    if unsure := [each for each in suspects if not each.is_sure]:
        median = estimate(float(np.median(column.without(_codes(suspects)).filled_values)), 2)
        message = (
            f"{_in_rows(unsure)} stands out from its other values, whose median is {median}. "
            f'Does that mean "not recorded"? If so, write missing = {_as_toml(suspects)} for it in a spec; '
            f"if it is real, missing = {_as_toml(sure)}."
        )
        answers = (
            Answer({place: _codes(suspects)}, "read it as missing"),
            Answer({place: _codes(sure)}, "keep it"),
        )
        # Where those rows fare as the rest do, imputing their value loses nothing even if it is real.
        is_safe = not outcome_contrast(outcome, np.isin(column.values, _codes(unsure))).is_clear
        yield question("missing_code", column.header, message, *answers, is_safe=is_safe)


def _codes(suspects: list[SuspectCode]) -> list[float]:
    return [each.value for each in suspects]


def _as_toml(suspects: list[SuspectCode]) -> str:
    return f"[{', '.join(f'{each.value:.15g}' for each in suspects)}]"


def _in_rows(suspects: list[SuspectCode]) -> str:
    return " and ".join(
        f"{each.value:.15g} (in {each.rows:,} row{'s' * (each.rows > 1)})" for each in suspects
    )


def suspects_in(values: Floats, name: str) -> list[SuspectCode]:
    """The values that may be codes. Each rule sees the column without what the earlier ones found."""
    found: list[SuspectCode] = []
    for rule in (_negative, _far_above, _far_below, _heaped, _zero):
        if len(values) < LEAST_VALUES:
            break
        found += rule(_Tally(values, name))
        values = values[~np.isin(values, _codes(found))]
    return found


class _Tally:
    def __init__(self, values: Floats, name: str) -> None:
        self.values, self.name = values, name
        bare = split_unit(name)[0]
        self.analyte = "age" if fold(bare) in _AGES else guess_analyte(name) or guess_analyte(bare)
        self.distinct, self.counts = np.unique(values, return_counts=True)

    def suspect(self, position: int, is_sure: bool) -> SuspectCode:
        return SuspectCode(float(self.distinct[position]) + 0.0, int(self.counts[position]), is_sure)

    def is_spike(self, position: int) -> bool:
        return bool(self.counts[position] >= max(SPIKE, len(self.values) / 200))

    def is_impossible(self, value: float, typical: float) -> bool:
        """Whether the catalogue rules it out, in the unit that the column's typical value suggests."""
        measurement = CATALOGUE[self.analyte].measurement if self.analyte else None
        if measurement is None or typical <= 0:
            return False
        low, high = _possible_range(measurement, typical)
        return not low <= value <= high


def _possible_range(measurement: Measurement, typical: float) -> tuple[float, float]:
    first = next(iter(measurement.units))
    unit = min(
        measurement.units,
        key=lambda unit: abs(log(rescale(measurement.typical, first, unit, measurement) / typical)),
    )
    low, high = (
        rescale(each, first, unit, measurement) for each in (measurement.minimum, measurement.maximum)
    )
    return low, high


def _negative(tally: _Tally) -> list[SuspectCode]:
    """A few negative codes in a column that is otherwise never negative."""
    negative, rest = tally.distinct[tally.distinct < 0], tally.distinct[tally.distinct >= 0]
    if not 0 < len(negative) <= _MOST_CODES or len(rest) < 2 or not all(map(looks_like_a_code, negative)):
        return []
    if np.array_equal(tally.distinct, -tally.distinct[::-1]) and len(rest) > len(negative):
        return []
    # A scale or a change can run on below zero, in the steps that it takes above.
    step = np.median(np.diff(rest[:_CONTINUOUS]))
    is_apart = rest[0] - negative[-1] > 3 * step and (len(rest) >= _CONTINUOUS or negative[-1] < -rest[-1])
    is_sure = is_apart and (negative[-1] < -3 or rest[0] > 0 or tally.is_spike(len(negative) - 1))
    is_scale = len(negative) > 1 or tally.counts[0] > len(tally.values) / 5 or not tally.is_spike(0)
    return (
        [] if is_scale and not is_sure else [tally.suspect(at, bool(is_sure)) for at in range(len(negative))]
    )


def _far_above(tally: _Tally) -> list[SuspectCode]:
    return _far(tally, 1)


def _far_below(tally: _Tally) -> list[SuspectCode]:
    return [each for each in _far(tally, -1) if each.value <= -9]


def _far(tally: _Tally, sign: int) -> list[SuspectCode]:
    """The last few values at one end, beyond a gap that is wide beside the range of all the others."""
    positions = np.arange(len(tally.distinct))[::sign]
    ordered, found = sign * tally.distinct[positions], []
    for kept in range(len(ordered) - 1, max(1, len(ordered) - _MOST_CODES - 1), -1):
        gap = (ordered[kept] - ordered[kept - 1]) / (ordered[kept - 1] - ordered[0])
        if gap < 0.5:
            continue
        rest = tally.values[sign * tally.values < ordered[kept]]
        verdicts = [_far_verdict(tally, at, gap, rest, kept) for at in positions[kept:]]
        if all(verdicts):
            found = list(filter(None, verdicts))
    return found


def _far_verdict(
    tally: _Tally, position: int, gap: float, rest: Floats, different: int
) -> SuspectCode | None:
    value, is_spike = float(tally.distinct[position]), tally.is_spike(position)
    is_continuous = different >= _CONTINUOUS
    # One wild value is more likely a slip, which `review` lists. But exports write 300 for the very old.
    may_be_code = is_spike or looks_like_a_code(value) or tally.analyte == "age"
    if is_continuous and may_be_code and tally.is_impossible(value, float(np.median(rest))):
        return tally.suspect(position, True)
    # Among a few doses, such as 1, 3 and 9, there are wide gaps anyway.
    if looks_like_a_code(value) and (is_continuous or abs(value) > 90 or np.ptp(rest) < different):
        is_long = abs(value) > 90
        if (gap > 4 and (is_long or different == 2)) or (is_spike and (gap >= 1 or is_long)):
            return tally.suspect(position, True)
    # The top of an assay's range, or one large dose, makes a spike too.
    return tally.suspect(position, False) if is_spike and is_continuous and gap > 2 else None


def _heaped(tally: _Tally) -> list[SuspectCode]:
    """A run of nines that lies among real values, and is far commoner than they are."""
    found = []
    for position in np.flatnonzero(np.isin(tally.distinct, _RUNS_OF_NINES)).tolist():
        nearby = np.delete(tally.counts[max(0, position - 8) : position + 9], min(position, 8))
        least = max(2 * SPIKE, len(tally.values) / 50, 6 * nearby.max(initial=0))
        if len(tally.distinct) > _CONTINUOUS and tally.counts[position] >= least:
            # At the very top, it may be the most that an assay or a form can report.
            is_sure = 999 <= tally.distinct[position] < tally.distinct[-1]
            found.append(tally.suspect(position, bool(is_sure)))
    return found


def _zero(tally: _Tally) -> list[SuspectCode]:
    """Zeros under a measurement that keeps well clear of zero. A true zero has small values beside it."""
    if tally.distinct[0] != 0 or len(tally.distinct) <= _CONTINUOUS or tally.counts[0] < SPIKE:
        return []
    rest = tally.values[tally.values > 0]
    least, low, median = np.quantile(rest, [0, 0.05, 0.5])
    if least < 2.5 * np.median(np.diff(tally.distinct[1:])):
        return []
    share = tally.counts[0] / len(tally.values)
    is_rare = share < 0.02 or tally.counts[0] < _MANY_ZEROS
    if least >= 0.1 * median and tally.is_impossible(0, median):
        return [tally.suspect(0, True)]
    if _AMOUNT.search(tally.name) or least < 0.08 * median or low < 0.3 * median or is_rare:
        return []
    # A few zeros may be the end of a tail that comes this close to them.
    return [tally.suspect(0, False)] if share >= 0.05 or least >= 0.25 * median else []
