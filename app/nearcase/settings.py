"""What an operator can set. Each field is read from the variable NEARCASE_<FIELD>."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from platformdirs import user_data_path
from pydantic import Field, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.limits import Limits


def data_folder() -> Path:
    return user_data_path("nearcase", appauthor=False)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARCASE_", env_ignore_empty=True, frozen=True)

    database: str = Field(default_factory=lambda: f"sqlite:///{data_folder() / 'nearcase.db'}", repr=False)
    time_zone: ZoneInfo = ZoneInfo("UTC")
    behind_tls_proxy: bool = False
    public_url: str | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    session_minutes: PositiveInt = 480
    # The model that the console opens on. Otherwise it is the first by name.
    console_model: str = ""
    reply_hours: PositiveInt = 7 * 24

    max_waiting_requests: PositiveInt = 512
    max_waiting_tables: PositiveInt = 16
    max_bad_keys: PositiveInt = 100
    client_seconds: PositiveInt = 20

    max_case_bytes: PositiveInt = Limits.case_bytes
    max_table_bytes: PositiveInt = Limits.table_bytes
    max_table_rows: PositiveInt = Limits.table_rows
    max_table_columns: PositiveInt = Limits.table_columns
    max_fhir_bytes: PositiveInt = Limits.fhir_bytes
    max_batch_cases: PositiveInt = Limits.batch_cases
    max_json_depth: PositiveInt = Limits.json_depth
    max_identifier_length: PositiveInt = Limits.identifier_length

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split(cls, origins: object) -> object:
        return origins.replace(",", " ").split() if isinstance(origins, str) else origins

    @field_validator("public_url")
    @classmethod
    def _as_base(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("https://", "http://")):
            raise ValueError("it must start with https:// or http://")
        return url and url.rstrip("/")

    @classmethod
    def load(cls, **options: Any) -> Self:
        """The environment's settings, overridden by those command-line options that were given."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problems = (
                Problem(fault["msg"], f"NEARCASE_{fault['loc'][0]}".upper()) for fault in error.errors()
            )
            raise InvalidInput.of(*problems) from None

    @property
    def limits(self) -> Limits:
        return Limits(**{field.name: getattr(self, f"max_{field.name}") for field in fields(Limits)})
