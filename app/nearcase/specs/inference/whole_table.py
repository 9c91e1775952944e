"""A spec from a table alone, with notes on what a person should look at."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import fold, listed, misspelt
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Spec
from nearcase.domain.spec.catalogue import analyte_called
from nearcase.specs.analytes import proposed_analyte
from nearcase.specs.inference.columns import filled_cells, infer_feature, infer_outcome
from nearcase.specs.rules import check_spec
from nearcase.tabular.cells.dates import is_date
from nearcase.tabular.cells.numbers import TableNumbers, is_numeric
from nearcase.tabular.files.table import Table

_FEW_VALUES = 10
# Columns that tell who, when or where must not become features.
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


def infer_spec(
    table: Table, outcome: str, event: str | None = None, site: str | None = None
) -> tuple[Spec, tuple[Notice, ...]]:
    position = table.position(outcome)
    numbers = TableNumbers(table, range(len(table.header)))
    features, notes = infer_features(table, [position, *([table.position(site)] if site else [])], numbers)
    spec = Spec(features, infer_outcome(table, position, event, numbers))
    check_spec(spec)
    if not spec.outcome.classes and len(filled_cells(table, position)) <= _FEW_VALUES:
        message = "The outcome is read as a number. If its values are codes, list them as classes in a spec."
        notes += (Notice("numeric_outcome", message),)
    return spec, notes


def infer_features(
    table: Table, aside: Sequence[int], numbers: TableNumbers
) -> tuple[tuple[Feature, ...], tuple[Notice, ...]]:
    """A feature for each column but those `aside` and those that tell who, when or where."""
    features, notes = [], []
    for position, header in enumerate(table.header):
        if position in aside or fold(header) in (fold(PATIENT_ID), fold(OBSERVED_AT)):
            continue
        if reason := _reason_to_leave_out(header, filled_cells(table, position)):
            notes.append(Notice("column_left_out", f"{listed([header])} is left out: {reason}."))
        else:
            features.append(infer_feature(table, position, numbers))
            notes += _slips(features[-1])
    if not features:
        reasons = " ".join(note.message for note in notes[:5])
        raise InvalidInput(f"The table has no column to predict from. {reasons}".strip())
    return tuple(features), (*notes, *_proposals(features))


def _slips(feature: Feature) -> Iterator[Notice]:
    """A notice for categories that differ only by punctuation or swapped letters, unlike `(a)typical`."""
    by_letters: dict[str, str] = {}
    for name in (category.name for category in feature.categories):
        letters = "".join(sorted(filter(str.isalpha, fold(name))))
        twin = by_letters.setdefault(letters, name)
        if twin != name and len(letters) > 2 and misspelt(name, [twin]):
            message = f"{listed([feature.name])} has the categories {listed([twin, name])}. Is one a slip?"
            yield Notice("similar_categories", message)


def _proposals(features: Sequence[Feature]) -> list[Notice]:
    names = [feature.name for feature in features if proposed_analyte(feature)]
    message = (
        f"The catalogue may know {listed(names)}. To get their units, ranges and codes, accept the "
        "proposals in the written spec and train again with --spec. No unit is assumed until then."
    )
    return [Notice("catalogue_match", message)] if names else []


def _reason_to_leave_out(name: str, counts: Counter[str]) -> str | None:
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
