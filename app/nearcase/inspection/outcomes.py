"""An outcome with a stray code, or with so many gaps that dropping those rows would bias every risk."""

from collections.abc import Iterator, Sequence

from nearcase.domain.cases.values import FLAG_WORDS, PLAIN_NUMBER, choice_key
from nearcase.domain.matching import listed, shown
from nearcase.domain.spec import Kind
from nearcase.inspection.findings import Certainty, TableFinding
from nearcase.inspection.missing_codes import looks_like_a_code, suspects_in
from nearcase.specs.saving import Place
from nearcase.specs.table_column import TableColumn

PLACE: Place = ("outcome", "missing")
MOST_CLASSES = 20
# The share of rows outside two usual outcomes that is more likely a slip than a class: beside any two, and
# beside a yes and a no.
_SLIP_SHARE, _SLIP_SHARE_OF_A_FLAG = 0.02, 0.1
_MOST_BLANK_SHARE = 0.15
_MOST_ROWS_SHOWN = 5
_UNKNOWN = (
    "unknown, unk, not known, not recorded, not available, not assessed, not done, missing, don't know, "
    "refused, pending, lost, lost to follow-up, ltfu, -, unbekannt, k.a., keine angabe, inconnu, "
    "desconocido, desconhecido, ignorado, sconosciuto, onbekend, okänd, 不详, 未知, 不明, 失访"
)
_UNKNOWN_KEYS = set(map(choice_key, _UNKNOWN.split(", ")))


def unknown_codes(column: TableColumn) -> list[str]:
    """The keys that are no outcome in any table: `Unknown`, or a 9 after 0, 1 and 2."""
    counts = column.key_counts
    if len(counts) > MOST_CLASSES:
        suspects = suspects_in(column.filled_values, column.header) if column.kind is Kind.NUMBER else []
        return [f"{each.value:.15g}" for each in suspects if each.value]
    numbers = {key: float(key) for key in counts if PLAIN_NUMBER.fullmatch(key)}
    top = max((number for number in numbers.values() if not looks_like_a_code(number)), default=1)
    rare = {key for key in counts if counts[key] <= _SLIP_SHARE_OF_A_FLAG * counts.total()}
    is_scale = sum(number < 0 for number in numbers.values()) > 1
    codes = [
        key
        for key, number in numbers.items()
        if looks_like_a_code(number)
        and (abs(number) > 2 * top + 2 or (number < 0 and key in rare and not is_scale))
    ]
    codes += [key for key in counts if key in _UNKNOWN_KEYS]
    return codes if len(counts) - len(codes) >= 2 else []


def rare_codes(column: TableColumn) -> list[str]:
    """The keys outside two outcomes that nearly every row has."""
    counts = column.key_counts
    answers = [key for key in counts if key in FLAG_WORDS]
    is_flag = len({FLAG_WORDS[key] for key in answers}) == 2
    usual = answers if is_flag else [key for key, _ in counts.most_common(2)]
    others = [key for key in counts if key not in usual]
    most = max(1, (_SLIP_SHARE_OF_A_FLAG if is_flag else _SLIP_SHARE) * counts.total())
    return others if sum(counts[key] for key in others) <= most and len(column.cells) > MOST_CLASSES else []


def stray_codes(column: TableColumn, strays: list[str]) -> Iterator[TableFinding]:
    if not strays:
        return
    rows = [
        number for number, key in zip(column.table.row_numbers, column.keys, strict=True) if key in strays
    ]
    spellings = {key: cell for cell in column.counts if (key := choice_key(cell)) in strays}
    codes = [float(key) if PLAIN_NUMBER.fullmatch(key) else spellings[key] for key in strays]
    written = ", ".join(f"{code:.15g}" if isinstance(code, float) else f'"{shown(code)}"' for code in codes)
    where = ", ".join(map(str, rows[:_MOST_ROWS_SHOWN])) + (
        " and more" if len(rows) > _MOST_ROWS_SHOWN else ""
    )
    message = (
        f"{listed(spellings.values())} is unlike its other outcomes, in {len(rows):,} of "
        f'{len(column.cells):,} rows ({where}). Does it mean "not known"? Then mend those rows, or leave '
        f"them out with missing = [{written}] in a spec's [outcome]. If it is real, state the task."
    )
    yield TableFinding(
        "stray_outcome", Certainty.QUESTION, column.header, message, PLACE, {PLACE: [*column.missing, *codes]}
    )


def blank_outcomes(column: TableColumn, codes: Sequence[float | str]) -> Iterator[TableFinding]:
    share = 1 - column.counts.total() / len(column.cells)
    if column.counts and share > _MOST_BLANK_SHARE:
        message = (
            f"{share:.0%} of the rows have no outcome, and would be left out. Were those patients followed "
            "too briefly to tell? Then the rest overstate the risk: give how each follow-up ended, with "
            '--time and --horizon. Otherwise write missing = [""] in a spec\'s [outcome].'
        )
        answer = {PLACE: [*codes, ""]}
        yield TableFinding("blank_outcomes", Certainty.QUESTION, column.header, message, PLACE, answer)
