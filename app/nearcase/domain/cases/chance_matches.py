"""Whether patients could have equal values by chance."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from math import comb, sqrt

from nearcase.domain.cases.case import Value

# How many of a site's other patients may be expected to share values that are taken to be one patient's.
MOST_EXPECTED = 1e-4
# Flags and categories go together, so no combination of them is taken to be rarer than this.
RAREST_COMBINATION = 0.01
STANDARD_ERRORS = 3
# Values that more rows share say little, and cost much to count.
_MOST_SHARING = 200


class Rarity:
    """How common each value is among a site's rows, of which equal ones are given once."""

    def __init__(self, rows: Iterable[Mapping[str, Value]]) -> None:
        self._rows = 0
        self._counts: Counter[tuple[str, Value]] = Counter()
        for row in rows:
            self._rows += 1
            self._counts.update(row.items())
        self._given: Counter[str] = Counter()
        for (name, _), count in self._counts.items():
            self._given[name] += count

    def singles_out(self, features: Mapping[str, Value], most_expected: float = MOST_EXPECTED) -> bool:
        """Whether a second patient of the site with these values would be next to impossible."""
        return self._rows * self.chance_of(features) < most_expected

    def chance_of(self, features: Mapping[str, Value]) -> float:
        """The chance that another patient has these values. A gap tells nothing."""
        of_numbers = of_others = 1.0
        for name, value in features.items():
            share = (self._counts[name, value] + 1) / (self._given[name] + 1)
            if isinstance(value, str) or value in (0, 1):
                of_others *= share
            else:
                of_numbers *= share
        return of_numbers * max(of_others, RAREST_COMBINATION)


def overlap_is_beyond_chance(first: Counter[Hashable], second: Counter[Hashable]) -> bool:
    """Whether two tables have more rows in common than if all their rows had been dealt out at random."""
    if not (first and second):
        return False
    both, share = first + second, first.total() / (first.total() + second.total())
    found = sum(count for row, count in (first & second).items() if both[row] <= _MOST_SHARING)
    expected = variance = 0.0
    for size, groups in Counter(size for size in both.values() if size <= _MOST_SHARING).items():
        splits = [
            (min(left, size - left), comb(size, left) * share**left * (1 - share) ** (size - left))
            for left in range(size + 1)
        ]
        mean = sum(pairs * chance for pairs, chance in splits)
        expected += groups * mean
        variance += groups * sum((pairs - mean) ** 2 * chance for pairs, chance in splits)
    # The one more allows for a count that is mostly zero, whose tail is longer than a normal one.
    return found > expected + STANDARD_ERRORS * sqrt(variance) + 1
