"""Writing the model card."""

from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.evaluation.metrics.disclosure import hidden_groups
from nearcase.evaluation.model_card.contents import Learnt, ModelCard, SigmaSearch, TrainingData
from nearcase.evaluation.model_card.evidence import Validation
from nearcase.kernels.arrays import Bools
from nearcase.training.fitting.result import Fit
from nearcase.training.recipes.options import TrainingOptions
from nearcase.training.validation.held_out import is_complete


def write_card(
    fitted: Fit,
    cohort: Cohort,
    options: TrainingOptions,
    validation: Validation | None,
    notes: tuple[Notice, ...],
) -> ModelCard:
    spec, defaults = fitted.spec, asdict(TrainingOptions(options.recipe))
    return ModelCard(
        title=spec.title,
        description=spec.description,
        task=spec.outcome.task,
        recipe=options.recipe.value,
        options={name: value for name, value in asdict(options).items() if value != defaults[name]},
        release=version("nearcase"),
        assumed_event_rate=fitted.model.task.assumed_event_rate,
        data=_training_data(spec, cohort),
        validation=validation,
        learnt=_learnt(fitted),
        notes=notes,
        limits=tuple(_limits(fitted, options)),
    )


def _training_data(spec: Spec, cohort: Cohort) -> TrainingData:
    def counts(*parts: Bools) -> list[int | None]:
        hidden = hidden_groups([cohort.patients(part) for part in parts])
        return [None if position in hidden else int(part.sum()) for position, part in enumerate(parts)]

    def count(among: Bools) -> int | None:
        return counts(among, ~among)[0]

    names = [each.name for each in spec.outcome.classes]
    by_class = counts(*(cohort.outcomes == position for position in range(len(names))))
    return TrainingData(
        rows=len(cohort),
        patients=cohort.patients(),
        rows_by_class=dict(zip(names, by_class, strict=True)),
        incomplete_rows=count(~is_complete(cohort)),
        missing_by_feature={
            feature.name: count(np.isnan(column))
            for feature, column in zip(spec.features, cohort.rows.T, strict=True)
        },
    )


def _learnt(fitted: Fit) -> Learnt:
    curve = fitted.sigma_curve
    return Learnt(
        stack_weights=dict(fitted.stack_weights),
        bandwidths=dict(fitted.bandwidths),
        sigma_search=SigmaSearch(tuple(curve.sigmas), tuple(curve.scores), curve.metric, curve.chosen)
        if curve
        else None,
        intervals=dict(fitted.intervals),
        youden_threshold=fitted.youden_threshold,
        features_left_out=tuple(feature.name for feature in fitted.spec.features if not feature.used),
    )


def _limits(fitted: Fit, options: TrainingOptions) -> Iterator[str]:
    yield "This is not a certified medical device. Validate it on your own patients before it informs care."
    if options.prevalence is not None:
        yield f"Probabilities assume an event rate of {options.prevalence:.2%}, given with --prevalence."
    elif (rate := fitted.model.task.assumed_event_rate) is not None:
        yield (
            f"Probabilities assume an event rate of {rate:.1%}, as in the training table. "
            "If that table is a case-control sample they are wrong: train again with --prevalence."
        )
    yield "It speaks for patients like those it learnt from, measured in the same way."
    yield "It learns associations. It does not say what a treatment, or changing a value, would do."
