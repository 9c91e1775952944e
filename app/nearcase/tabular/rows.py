"""The one loop that makes cases, samples or outcomes of many rows, from a table or a JSON list."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.cases.identifiers import read_patient_id
from nearcase.domain.cases.times import read_time
from nearcase.domain.errors import MAX_LISTED_PROBLEMS, InvalidInput, Problem
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID
from nearcase.tasks import task_of

SCORE_ID = "score_id"
OUTCOME_AT = "outcome_at"
T = TypeVar("T")


@dataclass(slots=True)
class SentRow:
    """One row's values, unchecked. A table's cell that could not be read is an InvalidInput."""

    number: int
    features: Mapping[str, object] = field(default_factory=dict)
    patient_id: object = None
    observed_at: object = None
    outcome: object = None
    score_id: object = None
    outcome_at: object = None
    # Set for an item of a JSON list that has the wrong shape.
    refusal: InvalidInput | None = None


@dataclass(frozen=True)
class TableCases:
    # A row that cannot be scored keeps its place, as its error.
    rows: Sequence[Case | InvalidInput]
    # None if none was sent. A refused row's identifier is here too, unless it is the fault.
    patient_ids: Sequence[str | None] | None
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class TableSamples:
    samples: Sequence[Sample]
    row_numbers: Sequence[int]
    warnings: tuple[Notice, ...]
    # Each sample's site, if a site column was named.
    sites: Sequence[str] | None = None


@dataclass(frozen=True, slots=True)
class OutcomeRow:
    row: int
    score_id: str
    outcome: Value
    outcome_at: datetime | None


@dataclass(frozen=True)
class TableOutcomes:
    rows: Sequence[OutcomeRow]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class SentRows:
    rows: Sequence[SentRow]
    reader: CaseReader
    # What a table calls each field that it has, for errors.
    headers: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()

    def cases(self) -> TableCases:
        """A case or an error for each row."""
        cases = [one if isinstance(one, InvalidInput) else one[0] for one in self._each(self._case)]
        has_ids = PATIENT_ID in self.headers or any(row.patient_id is not None for row in self.rows)
        return TableCases(cases, list(map(self._patient_id, self.rows)) if has_ids else None, self.warnings)

    def samples(self, allow_sparse: bool = False) -> TableSamples:
        """A sample for each row. Any bad row refuses them all."""
        read = _all(self._each(lambda row: self._case(row, allow_sparse), self._outcome))
        return TableSamples([Sample(*one) for one in read], [row.number for row in self.rows], self.warnings)

    def outcomes(self) -> TableOutcomes:
        """An outcome for each row. Any bad row refuses them all."""
        read = _all(self._each(lambda row: row.number, _score_id, self._outcome, self._outcome_at))
        return TableOutcomes([OutcomeRow(*one) for one in read], self.warnings)

    def _each(self, *parts: Callable[[SentRow], object]) -> Iterator[list[Any] | InvalidInput]:
        """For each row, what the `parts` read from it, or one error with the problems of them all."""
        for row in self.rows:
            values, problems = [], list(row.refusal.problems) if row.refusal else []
            for read in () if row.refusal else parts:
                try:
                    values.append(read(row))
                except InvalidInput as error:
                    problems += error.problems
            yield InvalidInput.of(*self._placed(problems, row)) if problems else values

    def _placed(self, problems: Iterable[Problem], row: SentRow) -> Iterator[Problem]:
        """The problems with their row, and with each column named as the table names it."""
        sent = {PATIENT_ID: row.patient_id, OBSERVED_AT: row.observed_at, OUTCOME_AT: row.outcome_at}
        sent |= {SCORE_ID: row.score_id, self.reader.spec.outcome.column: row.outcome, **row.features}
        for problem in problems:
            # The reader refuses a cell that could not be read, and the cell itself knows better why.
            cell = sent.get(problem.field or "")
            message = cell.message if isinstance(cell, InvalidInput) else problem.message
            yield Problem(message, self.headers.get(problem.field or "", problem.field), row.number)

    def _case(self, row: SentRow, allow_sparse: bool = False) -> Case:
        return self.reader.case(row.features, row.patient_id, row.observed_at, allow_sparse=allow_sparse)

    def _patient_id(self, row: SentRow) -> str | None:
        try:
            return read_patient_id(row.patient_id, self.reader.limits)
        except InvalidInput:
            return None

    def _outcome(self, row: SentRow) -> Value:
        return self._read_outcome(row.outcome)

    @cached_property
    def _read_outcome(self) -> Callable[[object], Value]:
        return task_of(self.reader.spec.outcome).read

    def _outcome_at(self, row: SentRow) -> datetime | None:
        return None if row.outcome_at is None else read_time(row.outcome_at, self.reader.zone, OUTCOME_AT)


def _score_id(row: SentRow) -> str:
    if not isinstance(row.score_id, str):
        raise InvalidInput.of(Problem("missing. Give the id that the score was answered with.", SCORE_ID))
    return row.score_id


def _all(results: Iterable[T | InvalidInput]) -> list[T]:
    """The results, if none is an error. Otherwise raises the first problems, with a count of the rest."""
    good, count = [], 0
    listed: list[Problem] = []
    for result in results:
        if isinstance(result, InvalidInput):
            count += len(result.problems)
            listed += result.problems[: MAX_LISTED_PROBLEMS - len(listed)]
        else:
            good.append(result)
    if count:
        raise InvalidInput(f"{listed[0]} (and {count - 1:,} more)" if count > 1 else str(listed[0]), listed)
    return good
