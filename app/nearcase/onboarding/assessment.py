"""Fit a site to an upload, and say whether it helped."""

from dataclasses import replace

import numpy as np

from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.bundle.site_model.training_copies import seen_in_training
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.monitoring.column_comparison import ColumnComparison, compare_columns
from nearcase.onboarding.site_validation import held_out
from nearcase.onboarding.upload_checks import is_one_sided
from nearcase.onboarding.verdict import (
    FEWEST_EVENTS,
    UploadFigures,
    UploadReport,
    Verdict,
    brier_change,
    figures,
    is_clearly_worse,
    verdict,
)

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
    untold = Verdict.TOO_FEW_EVENTS
    report = UploadReport(
        _SUMMARIES[untold],
        columns,
        tuple(warnings),
        untold,
        UploadFigures(),
        UploadFigures(),
        rows=len(judged),
    )
    if len(np.unique(judged.groups)) < SMALLEST_GROUP:
        return site, report
    return site, _with_figures(report, current, site, judged)


def _with_figures(report: UploadReport, current: SiteModel, site: SiteModel, judged: Cohort) -> UploadReport:
    old, new = held_out(current, judged), held_out(site, judged)
    before, after = (each.scored(judged, site.options.prevalence) for each in (old, new))
    change = brier_change(before, after)
    found = verdict(before, change)
    report = replace(
        report,
        verdict=found,
        summary=_SUMMARIES[found],
        before=figures(before, old.ranked(judged)),
        after=figures(after, new.ranked(judged)),
        brier_change=change,
        events=before.events,
    )
    if is_clearly_worse(before, change):
        return replace(report, summary=_WORSE.message, warnings=(_WORSE, *report.warnings))
    return report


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
