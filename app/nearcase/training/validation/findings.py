"""What the figures mean, in plain words, for a reader who will not work it out from the tables."""

from collections.abc import Iterator
from math import ceil

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.external_validation import ENOUGH_EVENTS, NOTABLE_SLOPE
from nearcase.evaluation.metrics.disclosure import is_small
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.model_card import (
    Contrast,
    Figures,
    RiskEvidence,
    SampleSize,
    StartEvidence,
    Validation,
)
from nearcase.tasks import task_of
from nearcase.training.fitting.columns import count_columns
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.starting.mixing import Start
from nearcase.training.validation.cross_validation import is_complete

# On a large table, a fault can be certain and still too small to matter.
NOTABLE_INTERCEPT = 0.25

NOT_VALIDATED = Notice(
    "not_validated", "This model was not validated, so its accuracy is unknown. Train without --no-validate."
)


def sample_size_for(spec: Spec, cohort: Cohort, held_out: Predictions | None) -> SampleSize:
    evaluator, columns = evaluator_for(spec.outcome), count_columns(spec, cohort.at_limits.rows)
    return SampleSize(
        columns, evaluator.patients_needed(columns, held_out or evaluator.pair_constant(cohort))
    )


def sample_size_findings(spec: Spec, cohort: Cohort, size: SampleSize) -> Iterator[Notice]:
    (scarce, count), patients = task_of(spec.outcome).scarcest(cohort), cohort.patients()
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


def validation_findings(validation: Validation, cohort: Cohort, options: TrainingOptions) -> Iterator[Notice]:
    figures = validation.overall.model
    if not figures.signal.beats_chance:
        yield Notice(
            "no_better_than_chance",
            "Held-out rows do not show that the model beats chance. Do not use it to tell patients apart.",
        )
    yield from (faults := list(_level(validation)))
    if validation.start:
        yield from _against_start(validation.start)
    # Where the model finds nothing, or is off on average, being the less wrong of the two is no merit.
    if (figures.signal.beats_chance and not faults) or validation.overall.error_difference.high >= 0:
        yield _against_baseline(validation.overall, validation.baseline, options.recipe)
    if figures.signal.beats_chance:
        yield from _calibration(figures)
        yield from _tiers(validation.risk)
    yield from _sites(validation)
    if pruning := validation.without_pruning:
        (measure, pruned), (_, whole) = pruning.model.error, pruning.other.error
        yield Notice("pruned", f"Pruning the memory takes {measure} from {whole} to {pruned}.")
    if validation.number and (held := validation.number.coverage).measured.high < held.promised:
        yield Notice(
            "intervals_too_narrow",
            f"The {held.promised:.0%} intervals held only {held.measured.value:.0%} of held-out values.",
        )
    if options.recipe is Recipe.TEXTBOOK and not (
        validation.start or validation.dropping_incomplete_rows or is_complete(cohort).all()
    ):
        yield Notice(
            "too_few_complete_rows",
            "Dropping the incomplete rows would leave too few to train on, so that is not compared.",
        )


def _level(validation: Validation) -> Iterator[Notice]:
    judged = {"": validation.overall.model} | {
        f' of "{each.name}"': each.figures for each in validation.classes if each.figures
    }
    for rows, figures in judged.items():
        if fault := figures.level_fault:
            yield Notice(
                "level_is_off",
                f"The level{rows} is off. On held-out rows, {fault}. "
                "Do not act on the scores, however well they rank patients.",
            )


def _against_baseline(overall: Contrast, baseline: str, recipe: Recipe) -> Notice:
    (measure, ours), (_, theirs) = overall.model.error, overall.other.error
    figures = f"{measure} is {ours} for this model and {theirs} for {baseline} (lower is better)"
    if overall.error_difference.high < 0:
        return Notice("better_than_baseline", f"This model beats {baseline} on this table: {figures}.")
    advice = "" if recipe is Recipe.REGRESSION else " To serve a regression, train with --recipe regression."
    if overall.error_difference.low > 0:
        return Notice(
            "baseline_is_better", f"{baseline.capitalize()} is better on this table: {figures}.{advice}"
        )
    return Notice(
        "baseline_is_as_good",
        f"{baseline.capitalize()} is as good, as far as this table can tell: {figures}.{advice}",
    )


def _against_start(evidence: StartEvidence) -> Iterator[Notice]:
    (measure, ours), (_, theirs) = evidence.untouched.model.error, evidence.untouched.other.error
    figures = f"{measure} is {ours} for this model and {theirs} for that score (lower is better)"
    difference = evidence.untouched.error_difference
    if difference.high < 0:
        yield Notice("better_than_start", f"This model beats the untouched score: {figures}.")
    elif difference.low > 0:
        yield Notice("start_is_better", f"The untouched score is better: {figures}. Serve that instead.")
    else:
        # A like error does not make a score safe whose level is off.
        fault = evidence.untouched.other.level_fault
        advice = f"But its level is off: {fault}." if fault else "You could serve it as it is."
        yield Notice(
            "start_is_as_good",
            f"The untouched score is as good, as far as this table can tell: {figures}. {advice}",
        )
    if evidence.rows_alone.error_difference.low > 0:
        yield Notice(
            "rows_alone_are_better",
            f"The model from the rows alone is better: {measure} is {evidence.rows_alone.other.error[1]} for "
            f"it and {ours} for this one. Train without --from.",
        )


def start_findings(start: Start) -> Iterator[Notice]:
    name = start.bundle.name
    if start.seen:
        yield Notice(
            "rows_seen_by_start",
            f"{_rows(start.seen)} of this table equal rows that {name} was trained on. So that they do "
            "not flatter it, it was weighed and judged on each by a refit that left that row out.",
        )
    if unscored := len(start.values) - len(start.scored):
        yield Notice(
            "rows_without_a_start",
            f"{_rows(unscored)} get no risk from the equation, for a missing or impossible value. They teach "
            "only the model of the rows alone, and are left out where the three are set side by side.",
        )


def _rows(count: int) -> str:
    return "A few rows" if is_small(count) else f"{count:,} rows"


def _calibration(figures: Figures) -> Iterator[Notice]:
    slope = getattr(figures, "calibration_slope", None)
    if slope and slope.excludes(1) and not 1 / NOTABLE_SLOPE <= slope.value <= NOTABLE_SLOPE:
        fault = "too extreme" if slope.value < 1 else "too close to the average"
        yield Notice(
            "miscalibrated",
            f"Held-out risks are {fault}: the calibration slope is {slope.value:.2f}, where 1 is ideal.",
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
