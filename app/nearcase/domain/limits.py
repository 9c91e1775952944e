"""How large an input may be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    case_bytes: int = 64_000
    table_bytes: int = 50_000_000
    table_rows: int = 200_000
    table_columns: int = 500
    fhir_bytes: int = 10_000_000
    batch_cases: int = 10_000
    json_depth: int = 64
    identifier_length: int = 128
