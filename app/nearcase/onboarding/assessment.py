"""Fit a site to an upload, and say whether it helped."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.bundle.site_model.layer import seen_in_training
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve, observed_to_expected
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Estimate, Z, symmetric
from nearcase.evaluation.metrics.risk import auc, brier, squared_error_difference
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.monitoring.column_comparison import ColumnComparison, compare_columns
from nearcase.onboarding.site_validation import held_out
from nearcase.onboarding.upload_checks import is_one_sided

# Under this many events, or rows without one, seeing no gain means little.
FEWEST_EVENTS = 10
# A calibration curve through a few dozen rows is noise unless its bins are wide.
CURVE_BINS = 5
# As a share of the Brier score. Where the model was right already, held-out rows show a slight loss.
HARMLESS_LOSS = 0.05


class Verdict(StrEnum):
    IMPROVED = "improved"
    NO_CLEAR_CHANGE = "no_clear_change"
    TOO_FEW_EVENTS = "too_few_events"


_SUMMARIES = {
    Verdict.IMPROVED: "The scores fit these patients clearly better with the upload than without it.",
    Verdict.NO_CLEAR_CHANGE: "The upload is not a clear gain for these patients.",
    Verdict.TOO_FEW_EVENTS: (
        f"There are too few events to tell whether the upload helps: that takes about {FEWEST_EVENTS} "
        f"patients with the event and {FEWEST_EVENTS} without."
    ),
}
_APPENDED_ONLY = Notice(
    "appended_only",
    "The rows are appended to the kernel memory, and nothing more. The site layer, the figures before and "
    "after, and the verdict are for models with two classes.",
)
_NO_EFFECT = Notice(
    "appended_only",
    "The rows are appended to the kernel memory, which has no say in this model's scores, so none changes. "
    "Train again with these rows, or with another recipe.",
)
_ONE_OUTCOME = Notice(
    "one_outcome",
    "All these rows have the same outcome, which is very unlikely of consecutive patients. Unless the others "
    "follow, every score is pulled towards it.",
)
_WORSE = Notice(
    "worse_after_upload",
    "The scores fit these patients clearly worse with the upload than without it. Check the rows, and roll "
    "back unless they are right.",
)


@dataclass(frozen=True)
class UploadFigures:
    """All are None for under ten patients, and the AUC where all have one outcome."""

    brier: float | None = None
    auc: float | None = None
    observed_to_expected: float | None = None
    calibration: tuple[CalibrationBin, ...] = ()


@dataclass(frozen=True)
class UploadReport:
    summary: str
    # The training rows are the reference.
    columns: tuple[ColumnComparison, ...]
    warnings: tuple[Notice, ...]
    # The rest is for two-class models. `rows` and `events` count the rows that the figures rest on.
    verdict: Verdict | None = None
    before: UploadFigures | None = None
    after: UploadFigures | None = None
    brier_change: Estimate | None = None
    rows: int | None = None
    events: int | None = None


def brier_change(before: Scored, after: Scored) -> Estimate:
    """The Brier score after minus that before, so a gain is negative."""
    change = squared_error_difference(after, before)
    if has_enough_events(before):
        return change
    # The rows cannot show the cost of an outcome that hardly occurs in them, so the interval is at least
    # as wide as if the truth lay halfway between the two models, where neither is better.
    halfway = (before.predicted + after.predicted) / 2
    stakes = 2 * before.shares * (after.predicted - before.predicted)
    error = float(np.sqrt(stakes**2 @ (halfway * (1 - halfway))))
    return symmetric(change.value, max(error, (change.high - change.value) / Z))


def has_enough_events(scored: Scored) -> bool:
    return min(scored.events, len(scored) - scored.events) >= FEWEST_EVENTS


def is_clearly_worse(before: Scored, change: Estimate) -> bool:
    return change.low > HARMLESS_LOSS * brier(before).value


def verdict(scored: Scored, change: Estimate) -> Verdict:
    if change.high < 0:
        return Verdict.IMPROVED
    return Verdict.NO_CLEAR_CHANGE if has_enough_events(scored) else Verdict.TOO_FEW_EVENTS


def assess_upload(
    current: SiteModel, kept: Cohort, new: Cohort, options: SiteOptions
) -> tuple[SiteModel, UploadReport]:
    """The site's model with `kept` and then `new`. With no new rows, the change is judged on those kept."""
    bundle, uploaded = current.bundle, new or kept
    site = SiteModel.fit(bundle, kept + new, options)
    columns = compare_columns(bundle.spec, bundle.model.training, uploaded)
    warnings = _column_warnings(columns)
    if options.prevalence is None and is_one_sided(current, new):
        warnings.append(_ONE_OUTCOME)
    if not bundle.model.task.has_site_layer:
        done = _APPENDED_ONLY if bundle.model.ensemble.memory_weight else _NO_EFFECT
        return site, UploadReport(done.message, columns, (done, *warnings))

    judged = uploaded.take(np.flatnonzero(~seen_in_training(bundle.model.training, uploaded)))
    if copies := len(uploaded) - len(judged):
        warnings.append(_copies_warning(copies))
    if len(np.unique(judged.groups)) < SMALLEST_GROUP:
        found, hidden = Verdict.TOO_FEW_EVENTS, UploadFigures()
        return site, UploadReport(
            _SUMMARIES[found], columns, tuple(warnings), found, hidden, hidden, rows=len(judged)
        )

    before, figures_before = _judge(current, judged, options.prevalence)
    after, figures_after = _judge(site, judged, options.prevalence)
    change = brier_change(before, after)
    found, is_worse = verdict(before, change), is_clearly_worse(before, change)
    return site, UploadReport(
        summary=_WORSE.message if is_worse else _SUMMARIES[found],
        columns=columns,
        warnings=(_WORSE, *warnings) if is_worse else tuple(warnings),
        verdict=found,
        before=figures_before,
        after=figures_after,
        brier_change=change,
        rows=len(judged),
        events=before.events,
    )


def _judge(site: SiteModel, judged: Cohort, prevalence: float | None) -> tuple[Scored, UploadFigures]:
    risks, logits = held_out(site, judged)
    scored = Scored(risks, judged.outcomes, judged.groups).at_prevalence(prevalence)
    area = auc(Scored(logits, judged.outcomes, judged.groups))
    return scored, UploadFigures(
        brier=brier(scored).value,
        auc=None if area is None else area.value,
        observed_to_expected=observed_to_expected(scored).value,
        calibration=calibration_curve(scored, CURVE_BINS),
    )


def _copies_warning(copies: int) -> Notice:
    return Notice(
        "seen_in_training",
        f"{copies:,} of the rows equal rows that the model was trained on, so they can move only the "
        "site's base rate, and the figures leave them out. Upload patients that the model has not seen.",
    )


def _column_warnings(columns: tuple[ColumnComparison, ...]) -> list[Notice]:
    differing = [f'"{each.feature}"' for each in columns if each.values_differ or each.missingness_differs]
    if not differing:
        return []
    message = f"These columns differ from the training data: {', '.join(differing)}. `columns` shows how."
    return [Notice("columns_differ", message)]
