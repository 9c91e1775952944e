"""An export uses one code for a gap throughout, so a code that is sure in one column is evidence in all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from nearcase.inspection.missing_codes import SuspectCode, suspects_in
from nearcase.specs.table_column import TableColumn

# A smaller positive code, such as 9 or 99, may well be another column's largest true value.
_LEAST_LONG_CODE = 999


def suspect_codes(
    columns: Mapping[str, TableColumn], analytes: Mapping[str, str]
) -> dict[str, list[SuspectCode]]:
    """By feature, the values that may be codes, by the column's own evidence and by the others'."""
    found = {name: suspects_in(column.filled_values, analytes[name]) for name, column in columns.items()}
    sure = Counter(each.value for suspects in found.values() for each in suspects if each.is_sure)
    for name, column in columns.items():
        found[name] = [replace(each, is_sure=each.value in sure) for each in found[name]]
        known = [each.value for each in found[name]]
        rest = column.without([*known, *(code for code in sure if code < 0)]).filled_values
        for code in sorted(sure.keys() - known):
            rows, others = int((column.values == code).sum()), rest[rest != code]
            if not (rows and len(others)):
                continue
            # One column's -1 does not show that another's -1, 0 and 1 are no scale.
            is_scale = others.max() == -code and sure[code] < 2
            is_below = code < 0 <= others.min() and not is_scale
            if is_below or code >= max(_LEAST_LONG_CODE, others.max()):
                found[name].append(SuspectCode(code, rows, is_sure=True))
    return found
