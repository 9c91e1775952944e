"""One category under two names, and categories or places that are written as numbers."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nearcase.domain.cases.values import choice_key
from nearcase.domain.matching import listed
from nearcase.inspection.findings import Certainty, TableFinding, correction
from nearcase.specs.keys import CategoryKeys, Place
from nearcase.specs.table_column import TableColumn
from nearcase.tabular.cells.dates import is_date

POSTCODE = re.compile(
    r"(.*[ _.-])?(zip|post(al)?[ _.-]?code|plz|cep|code postal|c[oó]digo postal).{0,5}|.*邮编", re.IGNORECASE
)
_BAND = re.compile(r"\d+ ?[-–] ?\d+")
_DAY_OR_YEAR_AND_MONTH = re.compile(r"\d\d?[-. ]+[a-zä]{3}|[a-zä]{3}[-. ]\d\d?|\d\d?月\d\d?日", re.IGNORECASE)
_MOST_CODES = 12
_LONGEST_ABBREVIATION = 3
_MOST_TO_COMPARE = 100
_SEXES = [
    "female f w woman women weiblich frau femme féminin femenino feminino mujer femmina vrouw 女 女性",
    "male m man men männlich mann homme masculin masculino hombre maschio 男 男性",
]


def synonyms(column: TableColumn, place: Place) -> Iterator[TableFinding]:
    """A correction that joins `M` to `Male`. The commonest spelling names each category."""
    if len(column.key_counts) > _MOST_TO_COMPARE:
        return
    spellings: dict[str, str] = {}
    for cell in sorted(column.counts, key=lambda cell: (-column.counts[cell], cell)):
        spellings.setdefault(choice_key(cell), cell)
    meanings = _meanings(list(spellings))
    groups: dict[str, list[str]] = {}
    for key, spelling in spellings.items():
        groups.setdefault(meanings.get(key, key), []).append(spelling)
    if joined := [names for names in groups.values() if len(names) > 1]:
        categories = {name: CategoryKeys(aliases=aliases) for _, (name, *aliases) in sorted(groups.items())}
        message = f"these are read as one category: {'; '.join(map(listed, joined))}."
        yield correction("synonyms", column.header, message, {place: categories})


def _meanings(keys: list[str]) -> dict[str, str]:
    """A shared key for those that mean the same."""
    words = [key for key in keys if key.isalpha() and len(key) > _LONGEST_ABBREVIATION]
    short = [key for key in keys if key.isalpha() and len(key) <= _LONGEST_ABBREVIATION]
    starts = {key: [word for word in words if word.startswith(key)] for key in short}
    spelt_out = {key: found[0] for key, found in starts.items() if len(found) == 1}
    # One such pair can be chance, as "no" beside "normal" is.
    if len(set(spelt_out.values())) < 2 or len(spelt_out) < len(short):
        spelt_out = {}
    sexes = {word: names.split()[0] for names in _SEXES for word in names.split()}
    if "mujer" in keys or "h" in keys:
        del sexes["m"]
    found = Counter(sexes.get(spelt_out.get(key, key)) for key in keys)
    if not (found["female"] and found["male"] and found[None] <= 2):
        return spelt_out
    return {key: sexes.get(word, word) for key in keys for word in [spelt_out.get(key, key)]}


def bands_as_dates(column: TableColumn, place: Place) -> Iterator[TableFinding]:
    """A note for `4-Jan` beside `15-19`, which is what a spreadsheet makes of `1-4`."""
    cells = sorted(column.counts) if len(column.counts) <= _MOST_TO_COMPARE else []
    bands = list(filter(_BAND.fullmatch, cells))
    if bands and (dates := [c for c in cells if _DAY_OR_YEAR_AND_MONTH.fullmatch(c) or is_date(c)]):
        message = (
            f"{listed(dates)} beside {listed(bands[:1])} may be bands that a spreadsheet turned into "
            "dates. Mend them in the table, or a request with the true band will be refused."
        )
        yield TableFinding("bands_as_dates", Certainty.NOTE, column.header, message, place)


def coded_categories(name: str, column: TableColumn) -> Iterator[TableFinding]:
    """A note for numbers that may have no order."""
    distinct = np.unique(column.filled_values)
    if len(distinct) < 3 or (distinct % 1).any():
        return
    place = ("features", name, "kind")
    are_five_digits = distinct[0] >= 10_000 and distinct[-1] < 100_000 and (distinct % 10).any()
    if POSTCODE.fullmatch(column.header) or (
        are_five_digits and 3 * len(distinct) < len(column.filled_values)
    ):
        message = "it is read as a number. If it is a postcode or another code, ignore it."
        yield TableFinding("postcode", Certainty.NOTE, column.header, message, place)
    elif distinct[0] in (0, 1) and distinct[-1] <= min(_MOST_CODES, len(distinct) + 1):
        message = 'it is read as a number. If its values are codes with no order, write kind = "category".'
        yield TableFinding("coded_category", Certainty.NOTE, column.header, message, place)
