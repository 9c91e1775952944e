"""A number that is known only to lie on one side of a limit, as a laboratory's `<0.5` or `>60` is.

In a case a bound is its text, in the model's unit, so it is stored and sent as any other value is.
"""

import re
from dataclasses import dataclass
from typing import Self

COMPARATORS = ("<", "<=", ">=", ">")
_SIGNS = str.maketrans(
    {"＜": "<", "＞": ">", "＝": "="} | dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">=")
)
_BOUND = re.compile(r"([<>]=?)\s*(\S.*)")


def split_bound(text: str) -> tuple[str, str]:
    """The comparator, which is "" if the text starts with none, and the rest."""
    parts = _BOUND.fullmatch(text.translate(_SIGNS))
    return (parts[1], parts[2]) if parts else ("", text)


@dataclass(frozen=True, slots=True)
class Bound:
    comparator: str
    limit: float

    @classmethod
    def of(cls, text: str) -> Self:
        """The bound that a checked case holds."""
        comparator, limit = split_bound(text)
        return cls(comparator, float(limit))

    def __str__(self) -> str:
        return f"{self.comparator}{self.limit:z.12g}"

    @property
    def is_upper(self) -> bool:
        return self.comparator.startswith("<")

    def admits(self, number: float) -> bool:
        """Whether the number lies on the bound's side of its limit."""
        if number == self.limit:
            return self.comparator.endswith("=")
        return (number < self.limit) == self.is_upper
