"""What a column is: a feature with its kind, unit, categories and range, the outcome, or neither.

Ranges are wide, because the next hospital differs.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from nearcase.domain.cases.values import LARGEST_NUMBER, choice_key
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold, shown
from nearcase.domain.spec import Category, Feature, Kind, Outcome, TaskKind
from nearcase.domain.spec.catalogue import guess_analyte
from nearcase.domain.spec.units import known_unit
from nearcase.specs.table_column import TableColumn
from nearcase.tabular.cells.numbers import is_missing_number
from nearcase.tabular.columns import split_unit
from nearcase.tabular.files.table import Table
from nearcase.tasks.two_classes import event_last

# A range this many times the largest value stops a gross slip of unit or decimal point, and no patient.
_HEADROOM = 10
_MOST_CLASSES = 20
# Columns that tell who, when or where must not become features.
_IDENTIFIER = re.compile(
    r"(.*[ _.-])?(?i:id|ids|uuid|mrn|ssn|identifier)|.*[a-z](ID|Id)|(?i:id)[ _.-].*"
    r"|(?i:no\.?|nr\.?|#|index|row|seqn?|unnamed: \d+|patient|subject|phone|e-?mail|address)"
    r"|(?i:row[ _.]?names?|pid|eid|ptid|u?subjid|(pat|fall|patienten)[ _.-]?(nr\.?|nummer))"
    r"|(?i:((patient|first|last|full|sur|family|given)[ _]?)?name)"
    r"|(?i:(patient|pat|subject|record|case|chart|study|sample|serial|row|nhs)[ _.-]?(id|no\.?|nr|number))"
    r"|(?i:.*(patient|person|subject|stay|visit|encounter|admission|record|study|case|ward|provider)id)"
    r"|(?i:[._]imp|imputation_?)"
    r"|.*(姓名|编号|序号|病案号|病历号|住院号|门诊号|身份证号?|卡号|床号|电话|[^\x00-\x7f]ID号?)"
)
_DATE = re.compile(r"(.*[ _.-])?(date|dob)([ _.-].*)?|.*日期", re.IGNORECASE)
_SITE_NAMES = {"site", "hospital", "centre", "center", "clinic", "医院", "中心", "院区"}
_MOST_CATEGORIES = 100
# Fewer values than this can be all different by chance.
_ENOUGH_TO_TELL = 20
_TIES_BY_CHANCE = 6
_TWO_NUMBERS = re.compile(r"\d{2,3} ?[/／] ?\d{2,3}( ?mm ?Hg)?")
# A few such pairs are a scale, as 20/20 and 20/40 are for sight.
_FEW_PAIRS = 8
_FOR_A_PATIENT = ". If it names the patient, give it to --patient, so that their visits stay together"


def infer_feature(column: TableColumn, kind: Kind | None = None) -> Feature:
    """The feature that the column's values suggest, of this kind if one is given."""
    kind, counts = kind or column.kind, column.counts
    if kind is not Kind.NUMBER:
        return Feature(
            column.header, kind, categories=_categories_in(counts) if kind is Kind.CATEGORY else ()
        )
    name, unit = _name_and_unit(column.header, column.table)
    in_percent = any(cell.endswith("%") for cell in counts)
    if unit is None and in_percent and all(cell.endswith("%") or is_missing_number(cell) for cell in counts):
        unit = "%"
    return _with_range(
        Feature(name, Kind.NUMBER, unit=unit), [*column.filled_values.tolist(), *column.limits]
    )


def feature_name(column: TableColumn) -> str:
    """The column's header, without its unit if it is a number that plainly has one."""
    is_number = column.kind is Kind.NUMBER
    return _name_and_unit(column.header, column.table)[0] if is_number else column.header


def classes_in(column: TableColumn) -> tuple[Category, ...]:
    """An outcome's classes. Any spellings of yes and no are 1 and 0."""
    return (Category("0"), Category("1")) if column.is_yes_or_no else _categories_in(column.counts)


def _categories_in(counts: Counter[str]) -> tuple[Category, ...]:
    """The categories, sorted. `Male` and `male` are one, under the commoner spelling."""
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(choice_key(cell), cell)
    return tuple(Category(spellings[key]) for key in sorted(spellings) if key)


def _name_and_unit(header: str, table: Table) -> tuple[str, str | None]:
    """The feature's name, and its unit if it plainly has one: `tobacco_kg` and `glucose (fasting)` do not."""
    name, unit = split_unit(header)
    if unit is None:
        return header, None
    signs = (bool(known_unit(unit)), "/" in unit, header.endswith(tuple(")]）］】")))
    if sum(signs) < 2:
        return header, None
    if not known_unit(unit) and name.isascii() and not all(c.isascii() or c in "µμ²³⁹°×·" for c in unit):
        complaint = f'the unit "{shown(unit)}" is unknown.'
        raise InvalidInput.of(Problem(table.with_encoding_advice(complaint), shown(header)))
    # `Neutrophils (%)` and `Neutrophils (10^9/L)` need their units to tell them apart.
    is_shared = sum(fold(split_unit(other)[0]) == fold(name) for other in table.header) > 1
    return header if is_shared else name, known_unit(unit) or unit


def _with_range(feature: Feature, values: Sequence[float]) -> Feature:
    values = values or [0.0]
    reach = min(_rounded_up(_HEADROOM * (max(map(abs, values)) or 10)), LARGEST_NUMBER)
    # A count cannot be negative, but a measurement that reaches zero, such as an ST depression, can.
    is_positive = min(values) > 0 or (min(values) == 0 and all(value.is_integer() for value in values))
    example = float(f"{median(values):.2g}")
    return replace(feature, minimum=0.0 if is_positive else -reach, maximum=reach, example=example)


def _rounded_up(number: float) -> float:
    """The number rounded up to one digit, so that the range gives away no patient's value."""
    digit, exponent = f"{number:.12e}".split("e")
    return float(f"{math.ceil(float(digit))}e{exponent}")


def infer_outcome(column: TableColumn, event: str | None) -> Outcome:
    """The outcome that the column's values suggest. Raises InvalidInput if they suit no task."""
    header, classes = column.header, classes_in(column)
    if len(classes) < 2:
        complaint = "has fewer than two different outcomes, so there is nothing to learn."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if len(classes) == 2:
        return Outcome(header, TaskKind.TWO_CLASSES, classes=event_last(classes, event, "--event"))
    if event is not None:
        complaint = f"--event needs two different outcomes, and there are {len(classes):,}."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if column.kind is Kind.NUMBER:
        number = infer_feature(column)
        return Outcome(
            number.name, TaskKind.NUMBER, unit=number.unit, minimum=number.minimum, maximum=number.maximum
        )
    if len(classes) > _MOST_CLASSES:
        complaint = f"has {len(classes):,} different outcomes, and a model takes {_MOST_CLASSES} at most."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    return Outcome(header, TaskKind.SEVERAL_CLASSES, classes=classes)


def reason_to_leave_out(column: TableColumn) -> str | None:
    """Why the column is no feature, or None if it is one."""
    name, counts = column.header, column.counts
    if not counts:
        return "it holds no values"
    if is_named_as_identifier(name):
        return f"its name is that of an identifier{_FOR_A_PATIENT}"
    if fold(name).startswith("redcap"):
        return "it is REDCap's own record of the row"
    if fold(name).removesuffix("id") in _SITE_NAMES:
        return (
            "it seems to name the hospital, and a model that used it would refuse every new one. "
            "Name it with --site, or rename it if it is something else"
        )
    if (_DATE.fullmatch(name) and len(counts) > 2) or column.holds_dates:
        return "it holds dates"
    if column.kind is Kind.NUMBER:
        are_serial = guess_analyte(name) is None and _are_serial_numbers(counts, name)
        return f"its values look like identifiers{_FOR_A_PATIENT}" if are_serial else None
    if sum(bool(_TWO_NUMBERS.fullmatch(cell)) for cell in counts) > max(_FEW_PAIRS, len(counts) / 2):
        return "its cells hold two numbers, as in 120/80. To use them, split it into two columns"
    return "it has too many different values, as identifiers and free text do" if _is_text(counts) else None


def is_named_as_identifier(header: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(header))


def _is_text(counts: Counter[str]) -> bool:
    mostly_different = counts.total() >= _ENOUGH_TO_TELL and 2 * len(counts) > counts.total()
    return mostly_different or len(counts) > _MOST_CATEGORIES


def _are_serial_numbers(counts: Counter[str], name: str) -> bool:
    if len(counts) < _ENOUGH_TO_TELL or not all(re.fullmatch("[0-9]{1,30}", cell) for cell in counts):
        return False
    widths = set(map(len, counts))
    if len(widths) == 1 and (min(widths) >= 8 or any(cell.startswith("0") for cell in counts)):
        return True
    if len(counts) < counts.total():
        return False
    if fold(name).endswith("id") and len(counts) >= _MOST_CATEGORIES:
        return True
    numbers = sorted(map(int, counts))
    # Measurements that lay this close together would have had this many equal pairs.
    ties = len(numbers) ** 2 / (4 * max(1, numbers[3 * len(numbers) // 4] - numbers[len(numbers) // 4]))
    return ties > _TIES_BY_CHANCE or (len(widths) == 1 and min(widths) >= 5)
