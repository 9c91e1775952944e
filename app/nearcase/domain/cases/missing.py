"""Codes such as 999, which a spec says mean "not recorded"."""

from collections.abc import Mapping
from functools import lru_cache

from nearcase.domain.cases.values import PLAIN_NUMBER, choice_key
from nearcase.domain.spec import Feature, MissingCodes
from nearcase.domain.spec.units import unit_name


def is_missing_code(raw: object, feature: Feature) -> bool:
    """Whether a value, as it was sent, is one of the feature's codes for a gap."""
    if not feature.missing:
        return False
    if isinstance(raw, Mapping) and raw.keys() == {"value", "unit"}:
        unit, raw = raw["unit"], raw["value"]
        is_own_unit = isinstance(unit, str) and unit_name(unit) == unit_name(feature.unit or "")
        # A creatinine of 999 is a code in mg/dL and a measurement in umol/L, but 0 and -9 are codes in both.
        if not is_own_unit and isinstance(key := _key(raw), float) and key > 0:
            return False
    return matches_code(raw, feature.missing)


def matches_code(raw: object, codes: MissingCodes) -> bool:
    """Whether a value, as it was sent, is one of these codes."""
    return bool(codes) and _key(raw) in _keys(codes)


@lru_cache(maxsize=1024)
def _keys(codes: MissingCodes) -> frozenset[float | str | None]:
    return frozenset(map(_key, codes)) - {None, ""}


def _key(raw: object) -> float | str | None:
    if isinstance(raw, str):
        key = choice_key(raw)
        return float(key) if PLAIN_NUMBER.fullmatch(key) else key
    is_number = isinstance(raw, int | float) and not isinstance(raw, bool)
    return float(raw) if isinstance(raw, int | float) and is_number and abs(raw) < 1e300 else None
