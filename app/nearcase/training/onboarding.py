"""Fit a site to an upload, and say whether it helped."""

from dataclasses import replace

from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.domain.cohort import Cohort
from nearcase.domain.prediction import Notice
from nearcase.domain.spec import Task
from nearcase.evaluation.columns import ColumnComparison, compare_columns
from nearcase.evaluation.disclosure import SMALLEST_GROUP
from nearcase.evaluation.onboarding import (
    FEWEST_EVENTS,
    Figures,
    UploadReport,
    Verdict,
    brier_change,
    figures,
    is_clearly_worse,
    verdict,
)
from nearcase.training.site_validation import held_out, unseen_in_training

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
_WORSE = Notice(
    "worse_after_upload",
    "The scores fit these patients clearly worse with the upload than without it. Check the rows, and roll "
    "back unless they are right.",
)


def assess_upload(
    current: SiteModel, kept: Cohort, new: Cohort, options: SiteOptions
) -> tuple[SiteModel, UploadReport]:
    """The site's model with `kept` and then `new`. With no new rows, the change is judged on those kept."""
    bundle = current.bundle
    site = SiteModel.fit(bundle, kept + new, options)
    uploaded = new or kept
    columns = compare_columns(bundle.spec, bundle.model.training, uploaded)
    report = UploadReport(_APPENDED_ONLY.message, columns, _column_warnings(columns))
    if bundle.spec.outcome.task is not Task.TWO_CLASSES:
        return site, replace(report, warnings=(_APPENDED_ONLY, *report.warnings))

    judged = uploaded.take(unseen_in_training(bundle.model.training, uploaded))
    if copies := len(uploaded) - len(judged):
        report = replace(report, warnings=(_copies_warning(copies), *report.warnings))
    report = _with_figures(replace(report, rows=len(judged)), current, site, judged)
    return site, replace(report, summary=_SUMMARIES[report.verdict or Verdict.TOO_FEW_EVENTS])


def _with_figures(report: UploadReport, current: SiteModel, site: SiteModel, judged: Cohort) -> UploadReport:
    if len(set(judged.groups.tolist())) < SMALLEST_GROUP:
        return replace(report, verdict=Verdict.TOO_FEW_EVENTS, before=Figures(), after=Figures())
    old, new = held_out(current, judged), held_out(site, judged)
    before, after = (each.scored(judged, site.options.prevalence) for each in (old, new))
    change = brier_change(before, after)
    return replace(
        report,
        verdict=verdict(before, change),
        before=figures(before, old.ranked(judged)),
        after=figures(after, new.ranked(judged)),
        brier_change=change,
        events=before.events,
        warnings=(_WORSE, *report.warnings) if is_clearly_worse(before, change) else report.warnings,
    )


def _copies_warning(copies: int) -> Notice:
    return Notice(
        "seen_in_training",
        f"{copies:,} of the rows equal rows that the model was trained on, so the figures leave them out. "
        "Upload patients that the model has not seen.",
    )


def _column_warnings(columns: tuple[ColumnComparison, ...]) -> tuple[Notice, ...]:
    differing = [f'"{each.feature}"' for each in columns if each.values_differ or each.missingness_differs]
    if not differing:
        return ()
    message = f"These columns differ from the training data: {', '.join(differing)}. `columns` shows how."
    return (Notice("columns_differ", message),)
