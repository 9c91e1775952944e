"""An SPSS, Stata or SAS file's cells as text, with their value labels and without their missing codes."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold
from nearcase.tabular.cells.numbers import is_unknown, readings
from nearcase.tabular.files.header import column_names
from nearcase.tabular.files.kinds import Package
from nearcase.tabular.files.table import Table, table_of_rows, value_text
from nearcase.tabular.files.text import ENCODING_ADVICE

_READERS: dict[Package, Callable[..., Any]] = {
    Package.SPSS: pyreadstat.read_sav,
    Package.STATA: pyreadstat.read_dta,
    Package.SAS: pyreadstat.read_sas7bdat,
    Package.SAS_TRANSPORT: pyreadstat.read_xport,
}
# The library knows only some spellings of each. Stata's start with %, and the others are SAS's.
_DATE_FORMAT = re.compile(
    r"%-?t?d|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?\d*\.?$|(DATE|NLDATE|WORDDAT[EX]|MONYY)\d*\.?$"
)
_TIME_FORMAT = re.compile(r"%-?t[cC]|(DATETIME|NLDATM)\d*\.?\d*$")
_BYTES_A_NUMBER, _TRANSPORT_RECORD = 8, 80


def read_labelled(path: Path, package: Package, encoding: str | None, limits: Limits) -> Table:
    """The table in a SAS, SPSS or Stata file, with its value labels."""
    # Such a file states no number of rows, so the library takes whatever is left of it.
    if package is Package.SAS_TRANSPORT and path.stat().st_size % _TRANSPORT_RECORD:
        raise InvalidInput(f"The {package} file is cut short. Export it again.")
    try:
        values, described = _within_limits(path, package, encoding, limits)
        label_sets = described.value_labels or _catalogue_beside(path, package, encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError):
        raise InvalidInput(
            f"The {package} file is damaged or cut short, or has unreadable text or dates. {ENCODING_ADVICE}"
        ) from None
    if not values:
        raise InvalidInput(f"The {package} file has no columns.")
    header = column_names(list(values), row=1)
    columns, value_labels = [], {}
    for name, column in values.items():
        codes = _codes(column, described.readstat_variable_types[name])
        labels = _usable(label_sets.get(described.variable_to_label.get(name), {}))
        columns.append(_as_shown(codes, labels))
        value_labels[name] = {code: label for code, label in labels.items() if not is_unknown(label)}
    return replace(table_of_rows(header, zip(*columns, strict=True), limits), value_labels=value_labels)


def _within_limits(path: Path, package: Package, encoding: str | None, limits: Limits) -> Any:
    def read(**options: object) -> Any:
        return _READERS[package](str(path), encoding=encoding, output_format="dict", **options)

    _, stated = read(metadataonly=True)
    width = max(len(stated.column_names), 1)
    limits.check_shape(stated.number_rows or 0, width)
    row_bytes = sum(max(size, _BYTES_A_NUMBER) for size in stated.variable_storage_width.values())
    # Some files do not state their number of rows.
    most = min(limits.table_rows, limits.table_cells // width, limits.unpacked_bytes // max(row_bytes, 1))
    formats = set(filter(None, stated.original_variable_types.values()))
    values, described = read(
        row_limit=most + 1,
        extra_date_formats=list(filter(_DATE_FORMAT.match, formats)),
        extra_datetime_formats=list(filter(_TIME_FORMAT.match, formats)),
    )
    if (count := max(map(len, values.values()), default=0)) > most:
        limits.check_shape(count, width)
        raise TooLarge(f"The table is over the limit of {limits.unpacked_bytes:,} bytes, unpacked. Split it.")
    return values, described


def _catalogue_beside(path: Path, package: Package, encoding: str | None) -> Any:
    """SAS keeps value labels in a file of their own."""
    candidates = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    found = next(filter(Path.is_file, candidates), None) if package is Package.SAS else None
    if found is None:
        return {}
    return pyreadstat.read_sas7bcat(str(found), encoding=encoding, output_format="dict")[1].value_labels


def _codes(values: Iterable[Any], stored_as: str) -> list[str]:
    # Stata's usual number has four bytes, and the library widens 5.1 to 5.099999904632568.
    is_short = stored_as == "float"
    return [value_text(np.float32(each) if is_short and isinstance(each, float) else each) for each in values]


def _usable(labels: Mapping[Any, str]) -> dict[str, str]:
    """Each code's label. Labels that two codes share, or that read as numbers, would pass for other codes."""
    texts = {value_text(code): label.strip() for code, label in labels.items() if label.strip()}
    unknown = {code: label for code, label in texts.items() if is_unknown(label)}
    others = [label for code, label in texts.items() if code not in unknown]
    is_clear = len(set(map(fold, others))) == len(others) and not any(map(readings, others))
    return texts if is_clear else unknown


def _as_shown(codes: list[str], labels: Mapping[str, str]) -> list[str]:
    """Labels, if every value has one. Otherwise it is a measurement or a scale, and keeps its numbers."""
    if not all(code in labels for code in set(codes) if code):
        labels = {code: label for code, label in labels.items() if is_unknown(label)}
    return [labels.get(code, code) for code in codes] if labels else codes
