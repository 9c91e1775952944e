"""The training report's evidence, for a bundle on a table of other patients, alone or against another."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.predictor import Output
from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput, Problem, SuspectUpload
from nearcase.domain.limits import Limits
from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.external_validation import ExternalValidation, Overall, RowCounts, findings
from nearcase.evaluation.forecasts import forecasts_for
from nearcase.evaluation.judges import judge_of
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.subgroups import subgroups
from nearcase.evaluation.model_card import risk_evidence
from nearcase.kernels.arrays import Floats
from nearcase.onboarding.external.rows import ValidationRows, judged_rows
from nearcase.onboarding.upload_checks import reasons_to_refuse
from nearcase.specs.versions.conversion import VersionConverter
from nearcase.specs.versions.meaning import Aspect, differences
from nearcase.tabular.files.table import Table
from nearcase.tasks.task import Task


def validate(
    bundle: Bundle,
    table: Table,
    against: Bundle | None = None,
    *,
    prevalence: float | None = None,
    confirm: bool = False,
    zone: tzinfo = UTC,
    limits: Limits = Limits(),
) -> ExternalValidation:
    """The evidence. Raises SuspectUpload for rows that look wrong together, unless they are confirmed."""
    options = SiteOptions(prevalence=prevalence)
    models = [SiteModel.fit(each, options=options) for each in (bundle, against) if each]
    if against:
        _check_predict_alike(bundle, against)
    readings = [ValidationRows.of(model.bundle, table, zone, limits) for model in models]
    _check_read_alike(readings[0], readings[-1])
    doubts = list(dict.fromkeys(doubt for reading in readings for doubt in _doubts(reading, options)))
    if doubts and not confirm:
        raise SuspectUpload(
            f"{doubts[0] if len(doubts) == 1 else 'The table looks wrong, and the model would be blamed.'} "
            "If the rows are right as they are, add --confirm.",
            doubts,
        )
    numbers, counts = judged_rows(table, readings)
    warnings = [
        *counts.notices,
        *dict.fromkeys(notice for reading in readings for notice in reading.warnings),
        *(Notice("confirmed", str(doubt)) for doubt in doubts),
    ]
    if counts.patients < SMALLEST_GROUP:
        shortage = f"Too few patients to judge by: {counts.patients}, where {SMALLEST_GROUP} are the fewest."
        raise InvalidInput(" ".join([shortage, *(each.message for each in warnings)]))
    evidence = _evidence(models, [reading.cohort(numbers) for reading in readings], counts, prevalence)
    return replace(evidence, notes=(*findings(evidence), *warnings))


def _evidence(
    models: Sequence[SiteModel], cohorts: Sequence[Cohort], counts: RowCounts, prevalence: float | None
) -> ExternalValidation:
    """Without a second model, the first stands in for it until the end."""
    spec, cohort = models[0].bundle.spec, cohorts[0]
    judge = judge_of(spec.outcome)
    judge.check_can_judge(cohort)
    outputs = [model.estimate(rows.rows) for model, rows in zip(models, cohorts, strict=True)]
    scored = [judge.scored(_values_as(outputs[0].task, each), cohort) for each in outputs]
    model, other = (scored[at].at_prevalence(prevalence) for at in (0, -1))
    contrast, risks, other_risks = judge.contrast(model, other), judge.risks(model), judge.risks(other)
    risk = follow_up = None
    if risks and other_risks and 0 < risks.events < len(risks):
        risk = risk_evidence(risks, other_risks, spec.tiers, None)
        follow_up = judge.over_time(model, spec.tiers)
    names = [f"{each.bundle.name} {each.bundle.version}" for each in models]
    evidence = ExternalValidation(
        model=names[0],
        baseline=names[-1],
        method=_method(counts, prevalence),
        rows=counts,
        overall=Overall(**vars(contrast)),
        subgroups=subgroups(spec, cohort.at_limits.rows, model, judge.figures),
        risk=risk,
        classes=judge.by_class(model, other),
        number=judge.agreement(model, other, outputs[0].interval_ends),
        follow_up=follow_up,
    )
    return evidence if len(models) > 1 else evidence.alone()


def _values_as(task: Task, output: Output) -> Floats:
    columns = output.values.reshape(len(output.values), -1)
    return forecasts_for(task.outcome).in_terms_of(task, output.task, columns).reshape(output.values.shape)


def _method(counts: RowCounts, prevalence: float | None) -> str:
    method = "Each row is scored by the bundle as it was trained, with no site's memory."
    if counts.patients < counts.judged:
        method += " The intervals allow for a patient's having several rows."
    if prevalence is not None:
        method += f" Rows are weighted to an event rate of {prevalence:.2%}; counts are those of the table."
    return method


def _doubts(reading: ValidationRows, options: SiteOptions) -> list[Problem]:
    rows, nobody = reading.cohort(reading.samples), reading.cohort([])
    return reading.doubts or reasons_to_refuse(reading.bundle, nobody, rows, options)


def _check_predict_alike(bundle: Bundle, other: Bundle) -> None:
    """Nothing stored is at stake here, so the healthy class may differ, and a horizon may go unstated."""
    states_both = bundle.spec.outcome.horizon and other.spec.outcome.horizon
    harmless = {Aspect.HEALTHY} if states_both else {Aspect.HEALTHY, Aspect.HORIZON}
    for aspect, ours, theirs, mend in differences(VersionConverter(other.spec, bundle.spec)):
        if aspect not in harmless:
            contrast = f"the {aspect} of one is {ours}, and of the other {theirs}{mend}"
            raise InvalidInput(f"The two bundles cannot be compared: {contrast}.")


def _check_read_alike(ours: ValidationRows, theirs: ValidationRows) -> None:
    """Whatever their specs call the outcomes, each row must have turned out the same to both."""
    numbers = ours.samples.keys() & theirs.samples.keys()
    if any(ours.samples[number].outcome != theirs.samples[number].outcome for number in numbers):
        raise InvalidInput(
            "The two bundles cannot be compared: they differ in which outcome is the event, or in its unit."
        )
