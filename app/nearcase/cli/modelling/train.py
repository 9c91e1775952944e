"""nearcase train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.modelling.tables import (
    Encoding,
    Event,
    OutcomeColumn,
    SpecFile,
    TableFile,
    read_training_table,
)
from nearcase.cli.modelling.train_outputs import Outputs
from nearcase.cli.terminal import progress_bar, say, say_columns, tell
from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import check_name
from nearcase.domain.matching import listed
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.training.recipes.options import Imbalance, Recipe, SigmaMetric, TrainingOptions

if TYPE_CHECKING:
    from nearcase.evaluation.model_card.contents import ModelCard

TEXTBOOK = "For the textbook recipe"


def train(
    table: TableFile,
    outcome: OutcomeColumn,
    out: Annotated[
        Path, typer.Option(metavar="BUNDLE", help="The file to write. The report goes beside it.")
    ],
    name: Annotated[
        str | None, typer.Option(help="The model's name in URLs.", show_default="the bundle's stem")
    ] = None,
    spec: SpecFile = None,
    site: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of hospitals. Each is also left out in turn."),
    ] = None,
    recipe: Annotated[Recipe, typer.Option(help="The kind of model.")] = Recipe.BLEND,
    event: Event = None,
    prevalence: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The true event rate, such as 0.05, for a case-control table."),
    ] = None,
    validate: Annotated[
        bool, typer.Option(help="Cross-validate. The model is calibrated either way.")
    ] = True,
    encoding: Encoding = None,
    sigma_metric: Annotated[
        SigmaMetric, typer.Option(help="What chooses sigma.", rich_help_panel=TEXTBOOK)
    ] = SigmaMetric.AUC,
    imbalance: Annotated[
        Imbalance, typer.Option(help="How to treat a rare class.", rich_help_panel=TEXTBOOK)
    ] = Imbalance.NONE,
    log_outcome: Annotated[
        bool,
        typer.Option("--log-outcome", help="Fit a numeric outcome's logarithm.", rich_help_panel=TEXTBOOK),
    ] = False,
    prune_to: Annotated[
        int | None,
        typer.Option(metavar="N", help="Merge the memory into N centres.", rich_help_panel=TEXTBOOK),
    ] = None,
) -> None:
    """Train and validate a model. Writes its bundle, a report, and the spec if it was inferred."""
    options = TrainingOptions(recipe, prevalence, sigma_metric, imbalance, log_outcome, prune_to)
    outputs = Outputs.plan(out, table, spec)
    name = _name_from(out) if name is None else check_name("model", name)

    from nearcase.reports.training_report import training_report
    from nearcase.specs.saving import write_spec
    from nearcase.training.train import train_model
    from nearcase.training.validation.cross_validation import ValidationPlan

    labelled = read_training_table(table, outcome, spec, event, site, encoding)
    if outputs.spec:
        _describe(labelled.spec)
    plan = ValidationPlan(sites=labelled.sites) if validate else None
    with progress_bar("Training and validating" if validate else "Training") as progress:
        trained = train_model(name, labelled.spec, labelled.cohort, options, plan, progress)
    outputs.write(trained.bundle, training_report(trained.bundle, trained.card), write_spec(labelled.spec))
    _summarise(trained.card)
    _list(outputs)
    tell(labelled.proposals if outputs.spec else ())


def _name_from(bundle: Path) -> str:
    try:
        return check_name("model", bundle.stem)
    except InvalidInput as error:
        raise InvalidInput(f"{error.message} The bundle's file name does not fit: add --name.") from error


def _describe(spec: Spec) -> None:
    from nearcase.tasks import task_of

    say(f'Inferred the outcome "{spec.outcome.column}": {task_of(spec.outcome).description}. Features:')
    say_columns([(f"  {feature.name}", feature.kind, _accepted(feature)) for feature in spec.features])
    say("")


def _accepted(feature: Feature) -> str:
    if feature.kind is Kind.CATEGORY:
        return listed(each.name for each in feature.categories)
    if feature.minimum is None or feature.maximum is None:
        return ""
    return f"{feature.minimum:,.10g} to {feature.maximum:,.10g} {feature.unit or ''}"


def _summarise(card: "ModelCard") -> None:
    from nearcase.reports.measures import measures_of, percent

    if card.validation:
        ours, theirs = card.validation.overall.model, card.validation.overall.other
        figures = [
            (each.label, each.value(ours), each.interval(ours), each.value(theirs))
            for each in measures_of(ours)
        ]
        say_columns([("On held-out rows", card.recipe, "95% interval", card.validation.baseline), *figures])
        say("")
    tell(card.notes)
    if card.assumed_event_rate is not None:
        say(f"The model assumes an event rate of {percent(card.assumed_event_rate)} (see --prevalence).")


def _list(outputs: Outputs) -> None:
    say(f"Bundle: {outputs.bundle} (it holds patients' rows: keep it as you keep the table)")
    say(f"Report: {outputs.report}")
    if outputs.spec:
        say(f"Spec:   {outputs.spec} (edit it, then train again with --spec)")
    if outputs.passed_over:
        say(f"Your edited spec was kept but not used. To use it, add --spec {outputs.passed_over}", err=True)
