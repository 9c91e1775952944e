"""The CSV of results: one row for each row that was sent, in order."""

from collections.abc import Iterable
from dataclasses import dataclass

from nearcase.domain.errors import NearcaseError
from nearcase.domain.scores.prediction import DECIMALS, Prediction
from nearcase.domain.scores.tiers import Tier
from nearcase.domain.spec import PATIENT_ID, Spec, TaskKind
from nearcase.tabular.files.writing import write_csv
from nearcase.tabular.outcomes import SCORE_ID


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
        *_result_columns(spec),
        *("imputed", "warnings", "error"),
        *([SCORE_ID] if with_score_ids else []),
    ]
    return write_csv(header, ([cells.get(name) for name in header] for cells in map(_cells, rows)))


def _result_columns(spec: Spec) -> list[str]:
    outcome = spec.outcome
    if outcome.task is TaskKind.NUMBER:
        return ["value", "interval_low", "interval_high"]
    if outcome.task is TaskKind.TWO_CLASSES:
        return ["probability", "tier"]
    risk = ["probability", "tier"] if outcome.healthy_class else []
    return ["predicted_class", *(f"probability_{category.name}" for category in outcome.classes), *risk]


def _cells(row: ResultRow) -> dict[str, str | None]:
    cells = {PATIENT_ID: row.patient_id, SCORE_ID: row.score_id}
    result = row.result
    if isinstance(result, NearcaseError):
        return cells | {"error": " ".join(map(str, result.problems)) or result.message}
    numbers = {"probability": result.probability, "value": result.value}
    numbers |= {f"probability_{name}": share for name, share in (result.probabilities or {}).items()}
    if result.interval:
        numbers |= {"interval_low": result.interval.low, "interval_high": result.interval.high}
    return {
        **cells,
        **{name: f"{number:.{DECIMALS}f}" for name, number in numbers.items() if number is not None},
        "tier": row.tier,
        "predicted_class": result.predicted_class,
        "imputed": "; ".join(result.imputed),
        "warnings": "; ".join(f"{notice.code}: {notice.message}" for notice in result.warnings),
    }
