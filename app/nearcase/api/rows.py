"""Many cases, samples or outcomes in one body, which is a JSON list or a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from nearcase.api.schemas.requests import (
    BatchBody,
    Body,
    CaseBody,
    OutcomeBody,
    OutcomesBody,
    SampleBody,
    SamplesBody,
)
from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import PATIENT_ID
from nearcase.tabular.cases import (
    SentRow,
    SentRows,
    TableCases,
    TableOutcomes,
    TableSamples,
    read_cases,
    read_outcomes,
    read_samples,
)
from nearcase.tabular.files.table import read_table
from nearcase.web.bodies import SentFile
from nearcase.web.json_text import parse_json


def cases_in(sent: SentFile, reader: CaseReader) -> TableCases:
    most = min(reader.limits.batch_cases, reader.limits.table_rows)
    if _is_json(sent):
        return _json_rows(sent, reader, most, CaseBody, lambda body: BatchBody.of(body).cases).cases()
    return read_cases(read_table(sent.data, sent.charset, replace(reader.limits, table_rows=most)), reader)


def samples_in(sent: SentFile, reader: CaseReader) -> TableSamples:
    most = reader.limits.table_rows
    if _is_json(sent):
        return _json_rows(sent, reader, most, SampleBody, lambda body: SamplesBody.of(body).samples).samples()
    return read_samples(read_table(sent.data, sent.charset, reader.limits), reader)


def outcomes_in(sent: SentFile, reader: CaseReader) -> TableOutcomes:
    most = reader.limits.table_rows
    if _is_json(sent):
        rows = _json_rows(sent, reader, most, OutcomeBody, lambda body: OutcomesBody.of(body).outcomes)
        return rows.outcomes()
    return read_outcomes(read_table(sent.data, sent.charset, reader.limits), reader)


def _is_json(sent: SentFile) -> bool:
    # curl labels a body as a form unless told otherwise, and no table starts with a brace.
    return sent.media_type.endswith("json") or sent.data[:64].lstrip().startswith(b"{")


def _json_rows(
    sent: SentFile,
    reader: CaseReader,
    most: int,
    shape: type[Body],
    items_of: Callable[[Any], Sequence[object]],
) -> SentRows:
    # Each item holds one key once and a few objects, so counting refuses a huge list before it is parsed.
    key = b'"score_id"' if shape is OutcomeBody else b'"features"'
    containers = most * (len(reader.spec.features) + 2) + 2
    too_many = TooLarge(f"The list is over this route's limit of {most:,} items. Send it in parts.")
    if sent.data.count(key) > most or sent.data.count(b"{") + sent.data.count(b"[") > max(containers, 1000):
        raise too_many
    items = items_of(parse_json(sent.data, reader.limits))
    if len(items) > most:
        raise too_many
    return SentRows([_json_row(item, number, shape) for number, item in enumerate(items, 1)], reader)


def _json_row(item: object, number: int, shape: type[Body]) -> SentRow:
    try:
        return SentRow(number, **vars(shape.of(item, number)))
    except InvalidInput as error:
        return SentRow(
            number, patient_id=item.get(PATIENT_ID) if isinstance(item, dict) else None, refusal=error
        )
