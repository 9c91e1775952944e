"""Columns that tell who, when or where, and so must not become features."""

import re
from collections.abc import Sequence

from nearcase.domain.catalogue import analyte_called
from nearcase.domain.matching import fold
from nearcase.tabular.dates import is_date
from nearcase.tabular.numbers import readings

_IDENTIFIER = re.compile(
    r"(.*[ _.\-])?((?i:id|ids|uuid|mrn|ssn|identifier))|.*[a-z](ID|Id)|(?i:id)[ _.\-].*"
    r"|(?i:no\.?|nr\.?|#|index|row|seqn?|unnamed: \d+|patient|subject|phone|e-?mail|address)"
    r"|(?i:((patient|first|last|full|sur|family|given)[ _]?)?name)"
    r"|(?i:(patient|pat|subject|record|case|chart|study|sample|serial|row|nhs)[ _.\-]?(id|no\.?|nr|num(ber)?))"
    r"|.*(姓名|编号|序号|病案号|病历号|住院号|门诊号|身份证号?|卡号|床号|电话|ID号?)"
)
_SITE_NAMES = {"site", "hospital", "centre", "center", "clinic", "医院", "中心", "院区"}
_MOST_CATEGORIES = 100
# Fewer values than this are all different by chance.
_ENOUGH_TO_TELL = 20


def reason_to_leave_out(name: str, cells: Sequence[str]) -> str | None:
    """`cells` are the column's filled cells."""
    if not cells:
        return "it is empty"
    if _IDENTIFIER.fullmatch(name):
        return "its name is that of an identifier"
    if fold(name) in _SITE_NAMES:
        return (
            "it seems to name the hospital, and a model that used it would refuse every new one (see --site)"
        )
    different = set(cells)
    if sum(map(is_date, different)) > len(different) / 2:
        return "it holds dates"
    if sum(bool(readings(cell)) for cell in different) < len(different) / 2:
        return _reason_for_text(cells, different)
    if analyte_called(name) is None and _are_serial_numbers(cells, different):
        return "its values look like identifiers"
    return None


def _reason_for_text(cells: Sequence[str], different: set[str]) -> str | None:
    mostly_different = len(cells) >= _ENOUGH_TO_TELL and len(different) > len(cells) / 2
    if mostly_different or len(different) > _MOST_CATEGORIES:
        return "it has too many different values for categories, as identifiers and free text do"
    return None


def _are_serial_numbers(cells: Sequence[str], different: set[str]) -> bool:
    if len(different) < _ENOUGH_TO_TELL or not all(re.fullmatch("[0-9]{1,30}", cell) for cell in different):
        return False
    numbers, widths = [int(cell) for cell in different], {len(cell) for cell in different}
    if min(widths) >= 4 and (min(widths) >= 8 or any(cell.startswith("0") for cell in different)):
        return True
    if len(different) < len(cells):
        return False
    return max(numbers) - min(numbers) < 1.5 * len(numbers) or (len(widths) == 1 and min(widths) >= 5)
