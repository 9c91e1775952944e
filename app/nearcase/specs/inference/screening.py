"""Columns that tell who, when or where, and so must not become features."""

import re
from collections import Counter

from nearcase.domain.matching import fold
from nearcase.domain.spec.catalogue import analyte_called
from nearcase.tabular.cells.dates import is_date
from nearcase.tabular.cells.numbers import is_numeric

_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(?i:id|ids|uuid|mrn|ssn|identifier)|.*[a-z](ID|Id)|(?i:id)[ _.-].*"
    r"|(?i:no\.?|nr\.?|#|index|row|seqn?|unnamed: \d+|patient|subject|phone|e-?mail|address)"
    r"|(?i:((patient|first|last|full|sur|family|given)[ _]?)?name)"
    r"|(?i:(patient|pat|subject|record|case|chart|study|sample|serial|row|nhs)[ _.-]?(id|no\.?|nr|number))"
    r"|.*(姓名|编号|序号|病案号|病历号|住院号|门诊号|身份证号?|卡号|床号|电话|[^\x00-\x7f]ID号?)"
)
_DATE = re.compile(r"(.*[ _.-])?(date|dob)([ _.-].*)?|.*日期", re.IGNORECASE)
_SITE_NAMES = {"site", "hospital", "centre", "center", "clinic", "医院", "中心", "院区"}
_MOST_CATEGORIES = 100
# Fewer values than this can be all different by chance.
_ENOUGH_TO_TELL = 20
_FOR_A_PATIENT = '. If it names the patient, head it "patient_id", so that their visits stay together'


def reason_to_leave_out(name: str, counts: Counter[str]) -> str | None:
    """Why the column is no feature, or None if it is one. `counts` holds its filled cells."""
    if not counts:
        return "it is empty"
    if _IDENTIFIER.fullmatch(name):
        return f"its name is that of an identifier{_FOR_A_PATIENT}"
    if fold(name) in _SITE_NAMES:
        return (
            "it seems to name the hospital, and a model that used it would refuse every new one. "
            "Name it with --site, or rename it if it is something else"
        )
    if (_DATE.fullmatch(name) and len(counts) > 2) or 2 * sum(map(is_date, counts)) > len(counts):
        return "it holds dates"
    if not is_numeric(counts):
        return (
            "it has too many different values, as identifiers and free text do" if _is_text(counts) else None
        )
    if analyte_called(name) is None and _are_serial_numbers(counts):
        return f"its values look like identifiers{_FOR_A_PATIENT}"
    return None


def _is_text(counts: Counter[str]) -> bool:
    mostly_different = counts.total() >= _ENOUGH_TO_TELL and 2 * len(counts) > counts.total()
    return mostly_different or len(counts) > _MOST_CATEGORIES


def _are_serial_numbers(counts: Counter[str]) -> bool:
    if len(counts) < _ENOUGH_TO_TELL or not all(re.fullmatch("[0-9]{1,30}", cell) for cell in counts):
        return False
    widths = set(map(len, counts))
    if len(widths) == 1 and (min(widths) >= 8 or any(cell.startswith("0") for cell in counts)):
        return True
    if len(counts) < counts.total():
        return False
    numbers = list(map(int, counts))
    return max(numbers) - min(numbers) < 1.5 * len(numbers) or (len(widths) == 1 and min(widths) >= 5)
