"""Many cases, samples or outcomes in one body, which is a JSON list or a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from nearcase.api.schemas.requests import (
    BatchBody,
    CaseBody,
    OutcomeBody,
    OutcomesBody,
    SampleBody,
    SamplesBody,
)
from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.cases.times import read_time
from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.reading import CaseReader
from nearcase.tabular.cases import TableCases, TableSamples, read_cases, read_samples
from nearcase.tabular.faults import Faults
from nearcase.tabular.files.table import read_table
from nearcase.tabular.outcomes import OUTCOME_AT, OutcomeRow, TableOutcomes, read_outcomes
from nearcase.tasks import task_of
from nearcase.web.bodies import SentFile
from nearcase.web.json_text import parse_json

T = TypeVar("T")


def cases_in(sent: SentFile, reader: CaseReader) -> TableCases:
    most = min(reader.limits.batch_cases, reader.limits.table_rows)
    if not _is_json(sent):
        return read_cases(
            read_table(sent.data, sent.charset, replace(reader.limits, table_rows=most)), reader
        )

    def read(item: object, row: int) -> Case:
        body = CaseBody.of(item, row)
        return reader.case(body.features, body.patient_id, body.observed_at)

    items = _listed(sent, reader, most, b'"features"', lambda value: BatchBody.of(value).cases)
    cases = _each(items, read)
    patient_ids = [case.patient_id if isinstance(case, Case) else None for case in cases]
    return TableCases(cases, patient_ids if any(patient_ids) else None, range(1, len(cases) + 1), ())


def samples_in(sent: SentFile, reader: CaseReader) -> TableSamples:
    if not _is_json(sent):
        return read_samples(read_table(sent.data, sent.charset, reader.limits), reader)

    def read(item: object, row: int) -> Sample:
        body = SampleBody.of(item, row)
        return Sample(
            reader.case(body.features, body.patient_id, body.observed_at),
            task_of(reader.spec.outcome).read(body.outcome),
        )

    items = _listed(
        sent, reader, reader.limits.table_rows, b'"features"', lambda value: SamplesBody.of(value).samples
    )
    return TableSamples(_all(items, read), range(1, len(items) + 1), ())


def outcomes_in(sent: SentFile, reader: CaseReader) -> TableOutcomes:
    if not _is_json(sent):
        return read_outcomes(read_table(sent.data, sent.charset, reader.limits), reader)

    def read(item: object, row: int) -> OutcomeRow:
        body = OutcomeBody.of(item, row)
        happened = None if body.outcome_at is None else read_time(body.outcome_at, reader.zone, OUTCOME_AT)
        return OutcomeRow(row, body.score_id, task_of(reader.spec.outcome).read(body.outcome), happened)

    items = _listed(
        sent, reader, reader.limits.table_rows, b'"score_id"', lambda value: OutcomesBody.of(value).outcomes
    )
    return TableOutcomes(_all(items, read), ())


def _is_json(sent: SentFile) -> bool:
    # curl labels a body as a form unless told otherwise, and no table starts with a brace.
    return sent.media_type.endswith("json") or sent.data[:64].lstrip().startswith(b"{")


def _listed(
    sent: SentFile, reader: CaseReader, most: int, mark: bytes, items_of: Callable[[Any], Sequence[object]]
) -> Sequence[object]:
    """Each item holds `mark` once and a few objects, so counting refuses a huge list before it is parsed."""
    containers = most * (len(reader.spec.features) + 2) + 2
    too_many = TooLarge(f"The list is over this route's limit of {most:,} items. Send it in parts.")
    if sent.data.count(mark) > most or sent.data.count(b"{") + sent.data.count(b"[") > max(containers, 1000):
        raise too_many
    items = items_of(parse_json(sent.data, reader.limits))
    if len(items) > most:
        raise too_many
    return items


def _each(items: Sequence[object], read: Callable[[object, int], T]) -> list[T | InvalidInput]:
    results: list[T | InvalidInput] = []
    for row, item in enumerate(items, 1):
        try:
            results.append(read(item, row))
        except InvalidInput as error:
            problems = error.problems or [Problem(error.message)]
            results.append(InvalidInput.of(*(replace(problem, row=row) for problem in problems)))
    return results


def _all(items: Sequence[object], read: Callable[[object, int], T]) -> list[T]:
    results, faults = _each(items, read), Faults()
    for result in results:
        if isinstance(result, InvalidInput):
            faults.add(result)
    faults.raise_any()
    return [result for result in results if not isinstance(result, InvalidInput)]
