"""Uploads of samples and outcomes, as the API reports them."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.monitoring.column_comparison import ColumnComparison
from nearcase.onboarding.assessment import UploadFigures, Verdict
from nearcase.services.sites.outcomes import Recorded
from nearcase.services.sites.uploads import Upload
from nearcase.store.queries.replies import Reply
from nearcase.web.replies import json_reply


class UploadView(TypedDict):
    """`before` and `after` judge the uploaded rows, each by a model that has not seen it."""

    added: int
    replaced: int
    duplicates: int
    stored: bool
    memory_version: int
    before: UploadFigures | None
    after: UploadFigures | None
    brier_change: Estimate | None
    verdict: Verdict | None
    summary: str
    columns: Sequence[ColumnComparison]
    warnings: Sequence[Notice]


class RecordedView(TypedDict):
    """`counted` is how many of them `quality` judges. `samples` is null unless they were to be remembered."""

    recorded: int
    counted: int
    samples: UploadView | None
    warnings: Sequence[Notice]


def upload_view(upload: Upload) -> UploadView:
    report = upload.report
    return {
        "added": upload.added,
        "replaced": upload.replaced,
        "duplicates": upload.duplicates,
        "stored": upload.stored,
        "memory_version": upload.memory_version,
        "before": report.before if report else None,
        "after": report.after if report else None,
        "brier_change": report.brier_change if report else None,
        "verdict": report.verdict if report else None,
        "summary": report.summary if report else "No row is new to the memory, so nothing has changed.",
        "columns": report.columns if report else (),
        "warnings": upload.warnings,
    }


def upload_reply(upload: Upload) -> Reply:
    return json_reply(upload_view(upload), 201 if upload.stored else 200)


def recorded_reply(recorded: Recorded) -> Reply:
    samples = upload_view(recorded.samples) if recorded.samples else None
    return json_reply(
        RecordedView(
            recorded=recorded.recorded, counted=recorded.counted, samples=samples, warnings=recorded.warnings
        )
    )
