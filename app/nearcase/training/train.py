"""From samples to a bundle that carries its own evidence."""

from dataclasses import dataclass

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.evaluation.model_card.contents import ModelCard, card_as_json
from nearcase.training.card_writing import write_card
from nearcase.training.checks.duplicate_rows import join_copies
from nearcase.training.checks.leakage import leakage_warnings
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import TrainingOptions
from nearcase.training.validation.cross_validation import ValidationPlan, fit_and_validate
from nearcase.training.validation.findings import NOT_VALIDATED, sample_size_findings, validation_findings
from nearcase.training.validation.folds import Progress


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    card: ModelCard


def train_model(
    name: str,
    spec: Spec,
    cohort: Cohort,
    options: TrainingOptions,
    plan: ValidationPlan | None,
    progress: Progress | None = None,
) -> Trained:
    """A bundle and its card. Without a plan there is no outer validation, and the model is the same."""
    cohort, copies = join_copies(cohort)
    if plan:
        fitted, validation = fit_and_validate(spec, cohort, options, plan, progress)
        findings = list(validation_findings(validation, cohort, options))
    else:
        fitted, validation, findings = fit(spec, cohort, options, progress), None, [NOT_VALIDATED]
    notes = [*leakage_warnings(spec, cohort), *findings, *sample_size_findings(spec, cohort), *copies]
    # Validation measures what fitting only estimates, so its note replaces fitting's note of the same code.
    notes += [note for note in fitted.notes if note.code not in {each.code for each in findings}]
    card = write_card(fitted, cohort, options, validation, tuple(notes))
    return Trained(Bundle(name, fitted.spec, fitted.model, card_as_json(card)), card)
