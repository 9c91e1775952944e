"""Outer validation: every figure comes from rows that the model which scored them never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearcase.domain import matching
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec, TaskKind
from nearcase.evaluation.figures import JUDGES, Contrast, baseline_name, contrast
from nearcase.evaluation.metrics.classes import any_class_but
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups
from nearcase.evaluation.metrics.numbers import agreement_curve, coverage
from nearcase.evaluation.metrics.scored import Scored, Selection
from nearcase.evaluation.metrics.subgroups import subgroups
from nearcase.evaluation.model_card.evidence import (
    NumberEvidence,
    RiskEvidence,
    SiteEvidence,
    Validation,
    Youden,
    class_evidence,
    risk_evidence,
)
from nearcase.kernels.arrays import Floats
from nearcase.training.checks.sample_size import check_enough
from nearcase.training.fitting.assembly import COVERAGE, check_options
from nearcase.training.fitting.fit import fit
from nearcase.training.fitting.result import Fit
from nearcase.training.recipes.options import TrainingOptions
from nearcase.training.validation.folds import (
    FOLDS,
    Fold,
    Progress,
    in_parallel,
    leaving_out,
    make_folds,
    patients_in,
)
from nearcase.training.validation.held_out import HeldOut, hold_out, is_complete, is_enough, pool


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
    """The final fit runs beside the folds, which take nothing from it."""
    check_enough(spec, cohort)
    check_options(spec, cohort, options)
    folds = make_folds(spec, cohort, plan.folds, options.seed)
    site_folds = _site_folds(spec, cohort, plan.sites)
    every_fold = [*folds, *filter(None, site_folds.values())]
    jobs: list[Callable[[], Any]] = [partial(fit, spec, cohort, options)]
    jobs += [partial(hold_out, spec, cohort, options, fold) for fold in every_fold]
    fitted, *results = in_parallel(jobs, progress)
    held_out = pool(folds, results[: len(folds)])
    judge = _Judge(spec, cohort, options.prevalence)
    task = spec.outcome.task
    model, baseline = judge.scored(held_out.values), judge.scored(held_out.baseline)
    return fitted, Validation(
        method=_method(cohort, options, len(folds)),
        overall=contrast(task, model, baseline),
        baseline=baseline_name(task),
        subgroups=subgroups(spec, cohort.rows, model, JUDGES[task]),
        sites=judge.sites(site_folds, dict(zip(every_fold, results, strict=True))),
        risk=judge.risk(held_out, fitted.youden_threshold),
        classes=class_evidence(spec, model, baseline) if task is TaskKind.SEVERAL_CLASSES else (),
        number=judge.number(held_out),
        dropping_incomplete_rows=judge.variant(held_out, held_out.from_complete_rows, is_complete(cohort)),
        without_pruning=judge.variant(held_out, held_out.unpruned, np.arange(len(cohort))),
    )


def _site_folds(spec: Spec, cohort: Cohort, sites: Sequence[str]) -> dict[str, Fold | None]:
    # "North" and "north" are one hospital, which must not be trained on while it is left out.
    spellings: dict[str, str] = {}
    of_row = np.array([spellings.setdefault(matching.fold(site), site) for site in sites])
    folds = {site: leaving_out(cohort, of_row == site) for site in sorted(filter(None, spellings.values()))}
    hidden = hidden_groups([patients_in(cohort, fold.test) for fold in folds.values()])
    return {
        site: fold if position not in hidden and is_enough(spec, cohort.take(fold.train)) else None
        for position, (site, fold) in enumerate(folds.items())
    }


def _method(cohort: Cohort, options: TrainingOptions, folds: int) -> str:
    method = f"{folds}-fold cross-validation, with every step fitted again in each fold."
    if patients_in(cohort) < len(cohort):
        method += " A patient's rows stay in one fold, and the intervals allow for them."
    if options.prevalence is not None:
        method += (
            f" Rows are weighted to an event rate of {options.prevalence:.2%}, which was given and cannot be"
            " checked from this table; counts are those of the table."
        )
    return method


@dataclass(frozen=True)
class _Judge:
    spec: Spec
    cohort: Cohort
    prevalence: float | None

    def scored(self, values: Floats) -> Scored:
        return Scored(values, self.cohort.outcomes, self.cohort.groups).at_prevalence(self.prevalence)

    def risk(self, held_out: HeldOut, youden_threshold: float | None) -> RiskEvidence | None:
        outcome = self.spec.outcome
        model, baseline = self.scored(held_out.values), self.scored(held_out.baseline)
        if outcome.task is TaskKind.TWO_CLASSES:
            flagged = held_out.above_youden
            youden = (
                None if youden_threshold is None or flagged is None else Youden(youden_threshold, flagged)
            )
            return risk_evidence(model, baseline, self.spec.tiers, youden)
        if outcome.healthy_class is None:
            return None
        healthy = [each.name for each in outcome.classes].index(outcome.healthy_class)
        return risk_evidence(
            any_class_but(model, healthy), any_class_but(baseline, healthy), self.spec.tiers, None
        )

    def number(self, held_out: HeldOut) -> NumberEvidence | None:
        if held_out.bounds is None:
            return None
        model = self.scored(held_out.values)
        return NumberEvidence(
            coverage(model, held_out.bounds, COVERAGE),
            agreement_curve(model),
            agreement_curve(self.scored(held_out.baseline)),
        )

    def variant(self, held_out: HeldOut, values: Floats | None, among: Selection) -> Contrast | None:
        model = self.scored(held_out.values).take(among)
        if values is None or model.patients < SMALLEST_GROUP:
            return None
        return contrast(self.spec.outcome.task, model, self.scored(values).take(among))

    def sites(
        self, folds: Mapping[str, Fold | None], results: Mapping[Fold, HeldOut]
    ) -> tuple[SiteEvidence, ...]:
        def judge(fold: Fold) -> Contrast:
            # A site keeps the whole table's weights, since its own event rate may truly differ.
            rows = self.scored(self.cohort.outcomes).take(fold.test)
            model, baseline = (
                replace(rows, predicted=each) for each in (results[fold].values, results[fold].baseline)
            )
            return contrast(self.spec.outcome.task, model, baseline)

        return tuple(SiteEvidence(site, judge(fold) if fold else None) for site, fold in folds.items())
