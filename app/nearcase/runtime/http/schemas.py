"""What routes take: JSON or, for many rows, a table. This checks its shape; a spec checks the values."""

from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Self

from fastapi import Query, Request
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from nearcase.domain.errors import MAX_LISTED_PROBLEMS, InvalidInput, Problem, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import shown
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import PATIENT_ID
from nearcase.runtime.http.bodies import SentFile, parse_json, read_body
from nearcase.runtime.http.problems import UNKNOWN_FIELD, invalid
from nearcase.tabular.cases import (
    SentRow,
    SentRows,
)

# Past this many, naming each row's own would take more memory than any honest request.
_MOST_FAULTS = 50_000
# As in "a":{"value":1,"unit":"g"} and in "age":1, each with its comma.
_LEAST_BYTES_AN_OBJECT, _LEAST_BYTES_A_VALUE = 27, 8


Limit = Annotated[int, Query(ge=1, le=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def of(cls, value: object, row: int | None = None) -> Self:
        if type(value) is dict and len(value) > MAX_LISTED_PROBLEMS:
            # pydantic would describe every unknown field, in a kilobyte each.
            unknown = (name for name in value if name not in cls.model_fields)
            problems = [
                Problem(UNKNOWN_FIELD, shown(name), row) for name in islice(unknown, MAX_LISTED_PROBLEMS)
            ]
            raise InvalidInput(f"{problems[0]} The object has {len(value):,} fields.", problems)
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise invalid(error.errors(include_input=False, include_url=False), row) from None

    @classmethod
    async def read(cls, request: Request, limits: Limits) -> tuple[Self, bytes]:
        body = await read_body(request, limits.case_bytes)
        return cls.of(parse_json(body, limits)), body

    @classmethod
    async def read_optional(cls, request: Request, limits: Limits) -> tuple[Self, bytes]:
        """As `read`, but no body stands for an empty object."""
        body = await read_body(request, limits.case_bytes)
        return cls.of(parse_json(body, limits) if body else {}), body


class CaseBody(Body):
    features: dict[str, Any] = Field(
        description='By name: a number, a category, null, or {"value": 6.1, "unit": "mmol/L"}.'
    )
    patient_id: SkipValidation[str | None] = Field(None, description="Without it, the score is in no trend.")
    observed_at: SkipValidation[str | None] = Field(
        None, description="A date, or a time. The default is now."
    )


def is_json(sent: SentFile) -> bool:
    # curl labels a body as a form unless told otherwise, and no table starts with a brace.
    return sent.media_type.endswith("json") or sent.data[:64].lstrip().startswith(b"{")


def json_rows(
    sent: SentFile, reader: CaseReader, most: int, whole: type[Body], shape: type[Body]
) -> SentRows:
    """The items of a JSON list in the body `whole`, each checked against `shape`."""
    # Each item holds its first key once and a few objects, so counting refuses a huge list unparsed.
    key = f'"{next(iter(shape.model_fields))}"'.encode()
    features, room = len(reader.spec.features), reader.limits.table_bytes
    containers = min(most * (features + 2) + 2, room // _LEAST_BYTES_AN_OBJECT)
    too_many = TooLarge(f"The list is over this route's limit of {most:,} items. Send it in parts.")
    if sent.data.count(key) > most or sent.data.count(b"{") + sent.data.count(b"[") > max(containers, 1000):
        raise too_many
    # A feature may come as a value and a unit.
    values = min(2 * most * (features + len(shape.model_fields)), room // _LEAST_BYTES_A_VALUE)
    [items] = vars(whole.of(parse_json(sent.data, reader.limits, values))).values()
    if len(items) > most:
        raise too_many
    rows, faults = [], 0
    for number, item in enumerate(items, 1):
        rows.append(row := _json_row(item, number, shape))
        faults += len(row.refusal.problems) if row.refusal else max(len(row.features) - features, 0)
        if faults > _MOST_FAULTS:
            raise _too_many_faults(SentRows(rows, reader))
    return SentRows(rows, reader)


def _too_many_faults(sent: SentRows) -> InvalidInput:
    """One refusal for a whole list, with the faults of its first row that has the wrong shape."""
    first = next(
        row for row in sent.rows if row.refusal or len(row.features) > len(sent.reader.spec.features)
    )
    [refusal] = replace(sent, rows=[first]).cases().rows
    return InvalidInput(
        f"Over {_MOST_FAULTS:,} fields are unknown or missing, so nothing was done. See /docs.",
        refusal.problems if isinstance(refusal, InvalidInput) else (),
    )


def _json_row(item: object, number: int, shape: type[Body]) -> SentRow:
    try:
        return SentRow(number, **vars(shape.of(item, number)))
    except InvalidInput as error:
        # The error itself would keep every frame that it came through.
        refusal = InvalidInput.of(*error.problems)
        patient_id = item.get(PATIENT_ID) if isinstance(item, dict) else None
        return SentRow(number, patient_id=patient_id, refusal=refusal)
