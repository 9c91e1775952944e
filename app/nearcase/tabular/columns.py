"""Which of a table's columns holds which feature, and in what unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import closest_match, fold, listed, shown
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Feature, Kind
from nearcase.domain.spec.catalogue import guess_analyte
from nearcase.domain.spec.units import convert, known_unit
from nearcase.tabular.files.table import Table

_BRACKETED = re.compile(r"(.+?) ?(?:\(((?:[^()]|\([^()]*\))+)\)|\[(.+)\]|【(.+)】)")
_AFTER_A_GAP = re.compile(r"(.+?)(?:,? in |, ?| |_)([^ _,]+)")
# Not NFKC, which would turn the 10⁹ of a unit into 109.
_HALF_WIDTH = str.maketrans("（）［］，／", "()[],/")
_LONGEST_WITH_UNIT = 200


@dataclass(frozen=True)
class MatchedColumn:
    feature: Feature
    position: int
    header: str
    unit: str | None = None

    def headed_with(self, unit: str) -> str:
        """The header as it would be with this unit."""
        return f"{shown(split_unit(self.header)[0] if self.unit else self.header)} ({unit})"


@dataclass(frozen=True)
class MatchedColumns:
    by_name: Mapping[str, MatchedColumn]
    warnings: tuple[Notice, ...]
    # What is wrong with the header, and the wanted columns that cannot be read because of it.
    problems: tuple[Problem, ...] = ()
    unreadable: frozenset[str] = frozenset()
    # The headers of the columns that nothing reads.
    ignored: tuple[str, ...] = ()

    def requiring(self, needed: Sequence[Feature]) -> Self:
        """These columns, with a problem for each needed one that the table lacks."""
        absent = [
            Problem(f'the table has no such column. Add one headed "{heading_of(each)}".', each.name)
            for each in needed
            if each.name not in self.by_name and each.name not in self.unreadable
        ]
        return replace(self, problems=(*self.problems, *absent))

    def with_time(self, time: MatchedColumn | None) -> Self:
        """These columns and that of the follow-up, if there is one."""
        return replace(self, by_name={**self.by_name, time.feature.name: time}) if time else self


def heading_of(column: Feature) -> str:
    """The feature's name as a header, with any unit in brackets."""
    has_unit = column.unit and not column.name.endswith(")")
    return f"{column.name} ({column.unit})" if has_unit else column.name


def split_unit(header: str) -> tuple[str, str | None]:
    """`Glucose (mmol/L)` or `glucose, mmol/L` as a name and what may be a unit."""
    plain = header.translate(_HALF_WIDTH) if len(header) <= _LONGEST_WITH_UNIT else ""
    if bracketed := _BRACKETED.fullmatch(plain):
        return bracketed[1], next(filter(None, bracketed.groups()[1:])).strip()
    if (gapped := _AFTER_A_GAP.fullmatch(plain)) and ("/" in gapped[2] or known_unit(gapped[2])):
        return gapped[1], gapped[2]
    return header, None


def match_columns(table: Table, wanted: Sequence[Feature], unread: Sequence[str] = ()) -> MatchedColumns:
    """The `wanted` columns that the table has. Any other is named in a warning, unless it is in `unread`."""
    by_any_name = {fold(name): feature for feature in wanted for name in feature.names}
    by_any_name |= {fold(feature.name): feature for feature in wanted}
    skipped = {table.position(name) for name in unread}
    found: dict[str, MatchedColumn] = {}
    ignored = []
    problems = [
        (column.feature, repeat.problem)
        for repeat in table.repeated.values()
        if (column := _column(0, repeat.name, by_any_name, table))
    ]
    for position, header in enumerate(table.header):
        if position in skipped:
            continue
        column = _column(position, header, by_any_name, table)
        if column is None:
            ignored.append(header)
        elif twin := found.get(column.feature.name):
            complaint = f'holds "{twin.feature.name}", and so does "{shown(twin.header)}". Remove one.'
            problems.append((column.feature, Problem(complaint, shown(header))))
        else:
            found[column.feature.name] = column
            if error := _unit_error(column, table):
                problems.append((column.feature, Problem(error, shown(header))))
    absent = {key: feature for key, feature in by_any_name.items() if feature.name not in found}
    problems += [misspelling for header in ignored if (misspelling := _misspelling(header, absent))]
    unreadable = frozenset(feature.name for feature, _ in problems)
    notice = Notice("ignored_columns", f"Ignored, since the model does not use them: {listed(ignored)}.")
    return MatchedColumns(
        {name: column for name, column in found.items() if name not in unreadable},
        (*table.warnings, notice) if ignored else table.warnings,
        tuple(problem for _, problem in problems),
        unreadable,
        tuple(ignored),
    )


def _column(
    position: int, header: str, by_any_name: Mapping[str, Feature], table: Table
) -> MatchedColumn | None:
    if feature := by_any_name.get(fold(header)):
        return MatchedColumn(feature, position, header)
    name, unit = split_unit(header)
    feature = by_any_name.get(fold(name))
    if feature is None or unit is None:
        return None
    column = MatchedColumn(feature, position, header, unit)
    # Beside `glucose`, a column `glucose (2 h)` is another measurement and not a second unit.
    if _unit_error(column, table) and any(by_any_name.get(fold(other)) is feature for other in table.header):
        return None
    return column


def _unit_error(column: MatchedColumn, table: Table) -> str | None:
    if column.unit is None:
        return None
    if column.feature.kind is not Kind.NUMBER:
        return f'has no unit, so head it "{column.feature.name}" alone.'
    try:
        convert(1.0, column.unit, column.feature)
    except InvalidInput as error:
        garbled = known_unit(column.unit) is None and not column.unit.isascii()
        return table.with_encoding_advice(error.message) if garbled else error.message
    return None


def _misspelling(header: str, absent: Mapping[str, Feature]) -> tuple[Feature, Problem] | None:
    name, _ = split_unit(header)
    near = closest_match(header, absent) or closest_match(name, absent)
    if near is None:
        return None
    feature, analyte = absent[near], guess_analyte(name)
    if analyte and analyte != (feature.analyte or guess_analyte(feature.name) or analyte):
        return None  # `diastolic_bp` is spelt much like `systolic_bp`, and is no slip for it.
    advice = "Mend the header." if feature.required else "Mend the header, or remove the column."
    return feature, Problem(f'looks like "{feature.name}", which the table lacks. {advice}', shown(header))
