"""What the figures mean, in plain words, for a reader who will not work it out from the tables.

Each rule is written once. The training report and `validate` differ in which they apply, and in what they
call the rows.
"""

from collections.abc import Iterator
from math import ceil

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.evaluation.external_validation import ExternalValidation, Overall
from nearcase.evaluation.metrics.disclosure import is_small
from nearcase.evaluation.model_card import (
    Contrast,
    Figures,
    NumberEvidence,
    RiskEvidence,
    SampleSize,
    StartEvidence,
    Validation,
)
from nearcase.tasks import task_of

# Fewer leave the figures too loose to act on (Collins, Ogundimu and Altman 2016).
ENOUGH_EVENTS = 100
# On a large table, miscalibration can be certain and still too small to matter.
NOTABLE_SLOPE = 1.25
NOTABLE_INTERCEPT = 0.25

NOT_VALIDATED = Notice(
    "not_validated", "This model was not validated, so its accuracy is unknown. Train without --no-validate."
)


def training_findings(validation: Validation, is_regression: bool) -> Iterator[Notice]:
    """The notes of a training report, from its cross-validation."""
    overall, beats_chance = validation.overall, validation.overall.model.discrimination.beats_chance
    if not beats_chance:
        yield Notice(
            "no_better_than_chance",
            "Held-out rows do not show that the model beats chance. Do not use it to tell patients apart.",
        )
    warning = " Do not act on the scores, however well they rank patients."
    yield from (messages := list(_level(validation, "held-out rows", warning)))
    if validation.start:
        yield from _against_start(validation.start)
    # Where the model finds nothing, or is off on average, being the less wrong of the two is no merit.
    if (beats_chance and not messages) or overall.error_difference.high >= 0:
        name = validation.baseline
        subject = f"{name.capitalize()} on untransformed columns"
        advice = "" if is_regression else " To serve a regression, train with --recipe regression."
        errors = _compare_errors(overall, name)
        yield _against_baseline(
            overall,
            better=f"On this table, this model beats {name} on untransformed columns: {errors}.",
            worse=f"{subject} is better on this table: {errors}.{advice}",
            unclear=f"{subject} is as good, as far as this table can tell: {errors}.{advice}",
        )
    if beats_chance:
        yield from _slope(overall.model, "Held-out risks")
        yield from _tiers(validation.risk)
    yield from _sites(validation)
    if pruning := validation.without_pruning:
        (measure, pruned), (_, whole) = pruning.model.error, pruning.other.error
        yield Notice("pruned", f"Pruning the memory takes {measure} from {whole} to {pruned}.")
    yield from _coverage(validation.number, "held-out values")


def external_findings(validation: ExternalValidation) -> Iterator[Notice]:
    """The notes of `validate`."""
    overall, figures = validation.overall, validation.overall.model
    if overall.other:
        errors = _compare_errors(overall, "the other")
        yield _against_baseline(
            overall,
            better=f"This model is the better on these rows: {errors}.",
            worse=f"The other model is the better on these rows: {errors}.",
            unclear=f"These rows cannot tell which model is the better: {errors}.",
        )
    if not figures.discrimination.beats_chance:
        yield Notice("no_better_than_chance", "These rows do not show that the model beats chance.")
    yield from _level(validation, "these rows")
    yield from _slope(figures, "The risks")
    yield from _coverage(validation.number, "the values")
    events = getattr(figures, "events", None)
    if (figures.count if events is None else min(events, figures.count - events)) < ENOUGH_EVENTS:
        needed = "rows" if events is None else "rows with the event, and as many without it"
        yield Notice(
            "too_few_to_judge_closely",
            f"The table is small, so mind the intervals: a close look takes {ENOUGH_EVENTS} {needed}.",
        )


def sample_size_findings(spec: Spec, cohort: Cohort, size: SampleSize) -> Iterator[Notice]:
    """Notes that the training table is too small for its columns, or to judge the model by."""
    (scarce, count), patients = task_of(spec.outcome).trainer.limiting_group(cohort), cohort.patients()
    if patients < size.patients_needed:
        needed, found = f"{size.patients_needed:,} patients", f"{patients:,}"
        if count < patients and not is_small(count):
            needed += f", with {ceil(count * size.patients_needed / patients):,} {scarce}"
            found += f", with {count:,}"
        yield Notice(
            "too_few_for_the_columns",
            f"The table is small for {size.columns:,} column{'s' * (size.columns > 1)}: Riley et al. (2020) "
            f"ask for {needed}, and it has {found}. Another sample might give a patient quite another score. "
            "Add patients, or keep only the features that are known to matter.",
        )
    if count < ENOUGH_EVENTS:
        yield Notice(
            "too_few_events",
            f"There are too few {scarce} to judge this model closely: "
            f"{'under ten' if is_small(count) else count}, where about {ENOUGH_EVENTS} are needed. "
            "Its figures may be far from what new patients will show.",
        )


def _level(validation: Validation | ExternalValidation, rows: str, warning: str = "") -> Iterator[Notice]:
    by_class = {f' of "{each.name}"': each.figures for each in validation.classes if each.figures}
    for which, figures in {"": validation.overall.model, **by_class}.items():
        if message := figures.level_miscalibration:
            yield Notice("level_is_off", f"The level{which} is off. On {rows}, {message}.{warning}")


def _slope(figures: Figures, risks: str) -> Iterator[Notice]:
    slope = getattr(figures, "calibration_slope", None)
    if slope and slope.excludes(1) and not 1 / NOTABLE_SLOPE <= slope.value <= NOTABLE_SLOPE:
        message = "too extreme" if slope.value < 1 else "too close to the average"
        yield Notice(
            "miscalibrated",
            f"{risks} are {message}: the calibration slope is {slope.value:.2f}, where 1 is ideal.",
        )


def _coverage(number: NumberEvidence | None, values: str) -> Iterator[Notice]:
    if number and (held := number.coverage).measured.high < held.promised:
        yield Notice(
            "intervals_too_narrow",
            f"The {held.promised:.0%} intervals held only {held.measured.value:.0%} of {values}.",
        )


def _compare_errors(contrast: Contrast | Overall, other: str) -> str:
    assert contrast.other
    (measure, ours), (_, theirs) = contrast.model.error, contrast.other.error
    return f"{measure} is {ours} for this model and {theirs} for {other} (lower is better)"


def _against_baseline(contrast: Contrast | Overall, better: str, worse: str, unclear: str) -> Notice:
    assert contrast.error_difference
    if contrast.error_difference.high < 0:
        return Notice("better_than_baseline", better)
    if contrast.error_difference.low > 0:
        return Notice("baseline_is_better", worse)
    return Notice("baseline_is_as_good", unclear)


def _against_start(evidence: StartEvidence) -> Iterator[Notice]:
    errors = _compare_errors(evidence.untouched, "that score")
    difference = evidence.untouched.error_difference
    if difference.high < 0:
        yield Notice("better_than_start", f"This model beats the untouched score: {errors}.")
    elif difference.low > 0:
        yield Notice("start_is_better", f"The untouched score is better: {errors}. Serve that instead.")
    else:
        # A like error does not make a score safe whose level is off.
        message = evidence.untouched.other.level_miscalibration
        advice = f"But its level is off: {message}." if message else "You could serve it as it is."
        yield Notice(
            "start_is_as_good",
            f"The untouched score is as good, as far as this table can tell: {errors}. {advice}",
        )
    if evidence.rows_alone.error_difference.low > 0:
        (measure, ours), (_, theirs) = evidence.rows_alone.model.error, evidence.rows_alone.other.error
        yield Notice(
            "rows_alone_are_better",
            f"The model from the rows alone is better: {measure} is {theirs} for it and {ours} for this one. "
            "Train without --from.",
        )


def _tiers(risk: RiskEvidence | None) -> Iterator[Notice]:
    if risk is None or risk.proposed_tiers is None:
        return
    proposed = risk.proposed_tiers.cutoffs
    yield Notice(
        "most_events_in_low_tier",
        f"The {risk.tiers.cutoffs.low_below:g} cut-off leaves most events in the low tier, "
        "so low does not mean safe. Proposed cut-offs, from 90% recall and the riskiest tenth of patients: "
        f"low_below = {proposed.low_below:g} and high_above = {proposed.high_above:g}. "
        "Set them under [tiers] in the spec if they suit your decisions.",
    )


def _sites(validation: Validation) -> Iterator[Notice]:
    judged = {each.site: each.contrast for each in validation.sites if each.contrast}
    if skipped := [each.site for each in validation.sites if not each.contrast]:
        yield Notice(
            "sites_not_judged",
            f"These sites were not left out, for too few patients there or elsewhere: {listed(skipped)}.",
        )
    if off := [site for site, contrast in judged.items() if _is_off_on_average(contrast.model)]:
        yield Notice(
            "sites_differ",
            f"Left out of training, these sites got risks that were too high or too low: {listed(off)}. "
            "A new site should upload some of its own rows before relying on the scores.",
        )
    if worse := [site for site, contrast in judged.items() if contrast.error_difference.low > 0]:
        yield Notice(
            "baseline_travels_better",
            f"{validation.baseline.capitalize()} did better at these left-out sites: {listed(worse)}.",
        )


def _is_off_on_average(figures: Figures) -> bool:
    intercept = getattr(figures, "calibration_intercept", None)
    return intercept is not None and intercept.excludes(0) and abs(intercept.value) > NOTABLE_INTERCEPT
