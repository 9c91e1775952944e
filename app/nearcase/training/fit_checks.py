"""A fitted model must make sense: it agrees with its table's outcomes, and rests on what a score can know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.model_card import FeatureEffect
from nearcase.inspection.findings import TableFinding
from nearcase.inspection.proposals import question_of_confirming
from nearcase.inspection.suspects import Suspect
from nearcase.inspection.table import Inspection
from nearcase.kernels.arrays import evenly_spaced
from nearcase.training.checks import is_enough
from nearcase.training.effects import feature_effects
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import TrainingOptions

# Of the importance: the share on suspect columns that is a question, and that of each one which it names.
MOST_SUSPECT_SHARE = 0.2
LEAST_SHARE_NAMED = 0.05
SCREENING_ROWS = 1000
MOST_ROWS_FOR_THE_LEVEL = 5000


def reliance_on_suspects(
    effects: Sequence[FeatureEffect], suspects: Mapping[str, Suspect]
) -> Iterator[TableFinding]:
    """A question for each suspect that matters, if one leads the effects or together they count for much."""
    total = sum(each.importance for each in effects)
    shares = {each.feature: each.importance / total for each in effects if total and each.feature in suspects}
    if shares and (effects[0].feature in shares or sum(shares.values()) >= MOST_SUSPECT_SHARE):
        for name, share in shares.items():
            if share >= LEAST_SHARE_NAMED or name == effects[0].feature:
                yield suspects[name].question(f"{share:.0%} of the score rests on it. ")


def screen_suspects(inspection: Inspection, spec: Spec, cohort: Cohort) -> None:
    """Asks what the final fit would, from small fits, so that these questions come with all the others.

    Leaving one suspect out lets the next take its place, so it fits again until there is no more to ask.
    """
    sample = cohort.take(np.sort(np.random.default_rng(0).permutation(len(cohort))[:SCREENING_ROWS]))
    sample = sample if is_enough(spec, sample) else cohort
    while suspects := inspection.suspects:
        names = inspection.draft.features()
        kept = [at for at, feature in enumerate(spec.features) if feature.name in names]
        rows = sample.select(np.array(kept))
        try:
            fitted = fit(replace(spec, features=tuple(spec.features[at] for at in kept), equation=None), rows)
        except InvalidInput:
            # What is left cannot be fitted, which training will say once the questions are answered.
            return
        questions = list(reliance_on_suspects(feature_effects(fitted.spec, fitted.model, rows), suspects))
        if not questions:
            return
        inspection.add(questions)


def wrong_level(bundle: Bundle, cohort: Cohort, options: TrainingOptions) -> Iterator[TableFinding]:
    """A question if the model as served is clearly off on average, on the very rows that it learnt from."""
    # A model of the logarithm estimates the median, which lies under the mean by design.
    if options.log_outcome:
        return
    rows = cohort.take(evenly_spaced(len(cohort), MOST_ROWS_FOR_THE_LEVEL))
    evaluator = evaluator_for(bundle.spec.outcome)
    scored = evaluator.pair_values(bundle.model.predict(rows).values, rows).at_prevalence(options.prevalence)
    if fault := evaluator.level_miscalibration(scored):
        message = (
            f"the model disagrees with the table's own outcomes: {fault}. Look for a feature that is known "
            "only afterwards and for wrong times, or try another --recipe."
        )
        yield question_of_confirming("level", bundle.spec.outcome.column, message, "keep this model")
