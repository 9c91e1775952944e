"""Outer validation: every figure comes from rows that the model which scored them never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearcase.domain import matching
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.evaluation.judges import judge_of
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups
from nearcase.evaluation.metrics.scored import Scored, Selection
from nearcase.evaluation.metrics.subgroups import subgroups
from nearcase.evaluation.model_card.evidence import (
    Contrast,
    SiteEvidence,
    Validation,
    Youden,
    risk_evidence,
)
from nearcase.kernels.arrays import Floats
from nearcase.kernels.folds import FOLDS, Fold
from nearcase.training.checks.sample_size import check_enough, is_enough
from nearcase.training.fitting.assembly import prepared_task
from nearcase.training.fitting.fit import fit
from nearcase.training.fitting.result import Fit
from nearcase.training.recipes.options import TrainingOptions
from nearcase.training.validation.folds import Progress, in_parallel, leaving_out, make_folds
from nearcase.training.validation.held_out import FoldPredictions, hold_out, is_complete, pool


@dataclass(frozen=True)
class ValidationPlan:
    folds: int = FOLDS
    # Each row's site, where each site is also to be left out in turn. A row with none is only trained on.
    sites: Sequence[str] = ()


def fit_and_validate(
    spec: Spec,
    cohort: Cohort,
    options: TrainingOptions,
    plan: ValidationPlan,
    progress: Progress | None = None,
) -> tuple[Fit, Validation]:
    """The fit on all rows, and its evidence. The folds run beside that fit, and take nothing from it."""
    check_enough(spec, cohort)
    prepared_task(spec, cohort, options)
    folds = make_folds(cohort, plan.folds, options.seed)
    site_folds = _site_folds(spec, cohort, plan.sites)
    every_fold = [*folds, *filter(None, site_folds.values())]
    jobs: list[Callable[[], Any]] = [partial(fit, spec, cohort, options)]
    jobs += [partial(hold_out, spec, cohort, options, fold) for fold in every_fold]
    fitted, *results = in_parallel(jobs, progress)
    held_out = pool(folds, results[: len(folds)])
    judge = judge_of(spec.outcome)

    def scored(values: Floats) -> Scored:
        return Scored(values, cohort.outcomes, cohort.groups).at_prevalence(options.prevalence)

    def against(values: Floats | None, among: Selection) -> Contrast | None:
        if values is None or model.take(among).patients < SMALLEST_GROUP:
            return None
        return judge.contrast(model.take(among), scored(values).take(among))

    def at_site(fold: Fold, predictions: FoldPredictions) -> Contrast:
        # A site keeps the whole table's weights, since its own event rate may truly differ.
        rows = model.take(fold.test)
        return judge.contrast(
            *(replace(rows, predicted=p) for p in (predictions.values, predictions.baseline))
        )

    model, baseline, by_site = scored(held_out.values), scored(held_out.baseline), iter(results[len(folds) :])
    risks, baseline_risks = judge.risks(model), judge.risks(baseline)
    threshold, flagged = fitted.youden_threshold, held_out.above_youden
    youden = None if threshold is None or flagged is None else Youden(threshold, flagged)
    return fitted, Validation(
        method=_method(cohort, options, len(folds)),
        overall=judge.contrast(model, baseline),
        baseline=judge.baseline,
        subgroups=subgroups(spec, cohort.rows, model, judge.figures),
        sites=tuple(
            SiteEvidence(site, at_site(fold, next(by_site)) if fold else None)
            for site, fold in site_folds.items()
        ),
        risk=risk_evidence(risks, baseline_risks, spec.tiers, youden) if risks and baseline_risks else None,
        classes=judge.by_class(model, baseline),
        number=judge.agreement(model, baseline, held_out.bounds),
        dropping_incomplete_rows=against(held_out.from_complete_rows, is_complete(cohort)),
        without_pruning=against(held_out.unpruned, np.arange(len(cohort))),
    )


def _site_folds(spec: Spec, cohort: Cohort, sites: Sequence[str]) -> dict[str, Fold | None]:
    # "North" and "north" are one hospital, which must not be trained on while it is left out.
    spellings: dict[str, str] = {}
    of_row = np.array([spellings.setdefault(matching.fold(site), site) for site in sites])
    folds = {site: leaving_out(cohort, of_row == site) for site in sorted(filter(None, spellings.values()))}
    hidden = hidden_groups([cohort.patients(fold.test) for fold in folds.values()])
    return {
        site: fold if position not in hidden and is_enough(spec, cohort.take(fold.train)) else None
        for position, (site, fold) in enumerate(folds.items())
    }


def _method(cohort: Cohort, options: TrainingOptions, folds: int) -> str:
    method = f"{folds}-fold cross-validation, with every step fitted again in each fold."
    if cohort.patients() < len(cohort):
        method += " A patient's rows stay in one fold, and the intervals allow for them."
    if options.prevalence is not None:
        method += (
            f" Rows are weighted to an event rate of {options.prevalence:.2%}, which was given and cannot be"
            " checked from this table; counts are those of the table."
        )
    return method
