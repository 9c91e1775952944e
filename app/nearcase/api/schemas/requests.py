"""The JSON that routes take. These check its shape; the model's spec checks the values in it."""

from typing import Any, Self

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from nearcase.api.problems import invalid
from nearcase.domain.limits import Limits
from nearcase.web.bodies import read_body
from nearcase.web.json_text import parse_json


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def of(cls, value: object, row: int | None = None) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise invalid(error.errors(include_input=False, include_url=False), row) from None

    @classmethod
    async def read(cls, request: Request, limits: Limits) -> tuple[Self, bytes]:
        body = await read_body(request, limits.case_bytes)
        return cls.of(parse_json(body, limits)), body


class CaseBody(Body):
    features: dict[str, Any] = Field(
        description='By name: a number, a category, null, or {"value": 6.1, "unit": "mmol/L"}.'
    )
    patient_id: SkipValidation[str | None] = Field(None, description="Without it, the score is in no trend.")
    observed_at: SkipValidation[str | None] = Field(
        None, description="A date, or a time. The default is now."
    )


class SampleBody(CaseBody):
    outcome: SkipValidation[float | str | bool]


class OutcomeBody(Body):
    score_id: str
    outcome: SkipValidation[float | str | bool]
    outcome_at: SkipValidation[str | None] = Field(None, description="When it happened. The default is now.")


class BatchBody(Body):
    cases: list[SkipValidation[CaseBody]] = Field(min_length=1)


class SamplesBody(Body):
    samples: list[SkipValidation[SampleBody]] = Field(min_length=1)


class OutcomesBody(Body):
    outcomes: list[SkipValidation[OutcomeBody]] = Field(min_length=1)


class RollbackBody(Body):
    to: int = Field(ge=0, description="A memory version. 0 is the model as trained.")


class TiersBody(Body):
    low_below: float = Field(gt=0, lt=1)
    high_above: float = Field(gt=0, lt=1)


class MergeBody(Body):
    into: str = Field(description="The identifier to keep.")
