"""An outcome with a stray code, such as `Unknown`, or a 9 beside 0 and 1."""

from collections.abc import Iterator

from nearcase.domain.cases.values import FLAG_WORDS, PLAIN_NUMBER, choice_key
from nearcase.domain.matching import listed, shown
from nearcase.domain.spec import Kind
from nearcase.inspection.contrasts import MOST_CLASSES
from nearcase.inspection.endings import LOST
from nearcase.inspection.findings import Answer, TableFinding
from nearcase.inspection.missing_codes import looks_like_a_code, suspects_in
from nearcase.inspection.proposals import question
from nearcase.specs.table_column import TableColumn

# The share of rows outside two usual outcomes that is more likely a slip than a class: beside any two, and
# beside a yes and a no.
_SLIP_SHARE, _SLIP_SHARE_OF_A_FLAG = 0.02, 0.1
_MOST_ROWS_SHOWN = 5
_UNKNOWN = (
    "unknown, unk, not known, not recorded, not available, not assessed, not done, missing, don't know, "
    "refused, pending, -, unbekannt, k.a., keine angabe, inconnu, "
    "desconocido, desconhecido, ignorado, sconosciuto, onbekend, okänd, 不详, 未知, 不明"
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
    codes += [key for key in counts if key in _UNKNOWN_KEYS or LOST.fullmatch(key)]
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
    # Whether those rows are like the rest is a question of its own.
    answer = Answer({("outcome", "missing"): [*column.missing, *codes]}, "train without those rows")
    yield question("stray_outcome", column.header, message, answer, is_safe=True)
