"""The column that names the patient, where it is not headed `patient_id` and a patient has several rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log

from nearcase.domain.matching import fold
from nearcase.domain.spec import Kind
from nearcase.domain.spec.catalogue import guess_analyte
from nearcase.inspection.categories import POSTCODE
from nearcase.inspection.findings import TableFinding, correction, how_to_ignore
from nearcase.specs.inference import is_named_as_identifier
from nearcase.specs.table_column import TableColumn

_LEAST_PATIENTS = 10
# Wards, doctors and hospitals have more rows each.
_MOST_ROWS_EACH = 50
_MOST_PAIRS = 300
# The logarithm of the chance that a column is the same within each patient's rows by luck.
_BEYOND_CHANCE = -12
_PERSON = r"pat(ient(en|e)?)?|paciente|pt|subj(ect)?|participant|person|proband|record|study"
_NUMBER = r"id(entifier)?|no\.?|nr\.?|num(ber|mer|ero)?|code|key"
_NAMES_A_PATIENT = re.compile(
    rf"u?({_PERSON})[ _.-]?({_NUMBER})?|({_NUMBER})[ _.-]?(del?[ _.-]?)?({_PERSON})|[pe]id|mrn|ssn|seqn"
    r"|nhs[ _.-]?(no|number)|(患者|病人|受试者)(编号|ID号?)|病案号|病历号|住院号|身份证号?",
    re.IGNORECASE,
)
_Pairs = Sequence[tuple[int, int]]


def patient_column(
    candidates: Sequence[TableColumn], columns: Sequence[TableColumn], outcome: TableColumn | None
) -> Iterator[TableFinding]:
    """A correction that makes the likeliest of the candidates the patient."""
    if column := likeliest_patient(candidates, columns, outcome):
        message = (
            f"it is read as the patient: {column.counts.total():,} rows belong to {len(column.counts):,} "
            "of them, and each one's rows stay together. If it is not, name that column with --patient, "
            f"or add {how_to_ignore(column.header)}."
        )
        yield correction("patient", column.header, message, {("patient",): column.header})


def likeliest_patient(
    candidates: Sequence[TableColumn], columns: Sequence[TableColumn], outcome: TableColumn | None
) -> TableColumn | None:
    repeating = [column for column in candidates if _repeats_as_patients_do(column)]
    named = [column for column in repeating if _NAMES_A_PATIENT.fullmatch(column.header)]
    found = named or [column for column in repeating if _holds_people(column, columns, outcome)]
    # Of a patient's number and an admission's, the first has fewer values.
    return min(found, key=lambda each: (not is_identifier_name(each.header), len(each.counts)), default=None)


def is_identifier_name(header: str) -> bool:
    return is_named_as_identifier(header) or bool(_NAMES_A_PATIENT.fullmatch(header))


def _repeats_as_patients_do(column: TableColumn) -> bool:
    patients, rows = len(column.counts), column.counts.total()
    is_filled = rows > len(column.cells) / 2
    return is_filled and _LEAST_PATIENTS <= patients < rows <= _MOST_ROWS_EACH * patients


def _holds_people(column: TableColumn, columns: Sequence[TableColumn], outcome: TableColumn | None) -> bool:
    """Whether rows that share its value also share what does not change in a person, such as their sex."""
    is_named = is_named_as_identifier(column.header)
    if not (is_named or _could_be_labels(column)):
        return False
    rows: dict[str, list[int]] = {}
    for row, cell in enumerate(column.cells):
        if cell in column.counts:
            rows.setdefault(cell, []).append(row)
    groups = [rows[cell] for cell in sorted(rows, key=lambda cell: (len(cell), cell))]
    same = _some([(group[0], group[-1]) for group in groups if len(group) > 1])
    neighbours = _some([(one[0], other[0]) for one, other in pairwise(groups)])
    constant = [each for each in columns if each is not column and _is_constant(each, same, neighbours)]
    in_runs = all(group[-1] - group[0] < len(group) for group in groups)
    # A bare `id` may start again at each hospital, so its repeats are one patient's only if they adjoin.
    if outcome in constant or (in_runs and fold(column.header) == "id"):
        return True
    return len(constant) >= (1 if is_named or in_runs else 2) and not column.holds_dates


def _could_be_labels(column: TableColumn) -> bool:
    """Whether it holds single words, or whole numbers that are consecutive or long."""
    counts = column.counts
    if len(counts) < 2 * _LEAST_PATIENTS or guess_analyte(column.header) or POSTCODE.fullmatch(column.header):
        return False
    if not all(re.fullmatch(r"[\w/-]{1,40}", cell) for cell in counts):
        return False
    if not all(cell.isascii() and cell.isdigit() for cell in counts):
        # Diagnoses and towns have a few very common values.
        is_even = max(counts.values()) <= 5 + 5 * counts.total() / len(counts)
        return column.kind is Kind.CATEGORY and is_even and not column.holds_dates
    numbers = list(map(int, counts))
    is_long = min(numbers) >= 1000 and any(number % 10 for number in numbers)
    return is_long or max(numbers) - min(numbers) < 1.2 * len(numbers)


def _some(pairs: _Pairs) -> _Pairs:
    return pairs[:: 1 + len(pairs) // _MOST_PAIRS]


def _is_constant(column: TableColumn, same: _Pairs, neighbours: _Pairs) -> bool:
    """Whether it is the same within one label, and differs between labels as it would between strangers.

    A band of ages is the same within one age too, but also from that age to the next.
    """
    cells, agreeing, slips = column.cells, 0, 0
    for one, other in same:
        agreeing += cells[one] == cells[other]
        slips += cells[one] != cells[other]
        if slips > len(same) / 50:
            return False
    by_chance = (1 + sum(cells[one] == cells[other] for one, other in neighbours)) / (2 + len(neighbours))
    # What never recurs between labels is the label again, or a formula of it.
    recurs = len(column.counts) < len(neighbours) or len(neighbours) > _MOST_PAIRS / 2
    return recurs and by_chance < 0.85 and agreeing * log(by_chance) < _BEYOND_CHANCE
