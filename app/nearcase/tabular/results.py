"""The CSV of results: one row for each row that was sent, in order."""

from collections.abc import Iterable
from dataclasses import dataclass

from nearcase.domain.errors import NearcaseError
from nearcase.domain.scores.prediction import DECIMALS, Prediction
from nearcase.domain.scores.tiers import Tier
from nearcase.domain.spec import PATIENT_ID, Spec
from nearcase.tabular.files.writing import write_csv
from nearcase.tabular.rows import SCORE_ID
from nearcase.tasks import task_of


@dataclass(frozen=True, slots=True)
class ResultRow:
    result: Prediction | NearcaseError
    tier: Tier | None = None
    patient_id: str | None = None
    score_id: str | None = None


def write_results(
    spec: Spec, rows: Iterable[ResultRow], *, with_patient_ids: bool, with_score_ids: bool = False
) -> bytes:
    header = [
        *([PATIENT_ID] if with_patient_ids else []),
        *task_of(spec.outcome).result_columns,
        *("imputed", "warnings", "error"),
        *([SCORE_ID] if with_score_ids else []),
    ]
    return write_csv(header, ([cells.get(name) for name in header] for cells in map(_cells, rows)))


def _cells(row: ResultRow) -> dict[str, str | None]:
    cells = {PATIENT_ID: row.patient_id, SCORE_ID: row.score_id}
    result = row.result
    if isinstance(result, NearcaseError):
        return cells | {"error": " ".join(map(str, result.problems)) or result.message}
    return {
        **cells,
        **{
            name: f"{cell:.{DECIMALS}f}" if isinstance(cell, float) else cell
            for name, cell in result.cells().items()
        },
        "tier": row.tier,
        "imputed": "; ".join(result.imputed),
        "warnings": "; ".join(f"{notice.code}: {notice.message}" for notice in result.warnings),
    }
