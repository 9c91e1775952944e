"""Versions of one made-up model, and the `models` commands that change between them."""

from dataclasses import replace

from typer.testing import CliRunner

from nearcase.bundle.archive import save_bundle
from nearcase.cli.main import app
from nearcase.domain.errors import NearcaseError
from nearcase.domain.spec import TaskKind
from nearcase.features.versions import registry
from tests.support.bundles import as_csv
from tests.support.cohorts import made_up_bundle
from tests.support.service import answered, operate
from tests.support.sites import cases_of, site_of

MODEL = "made-up"
API = f"/v1/models/{MODEL}"


def version(task=TaskKind.TWO_CLASSES, recipe="grnn", outcome=None, **features):
    """The made-up bundle, with these changes to its outcome and to the features named."""
    bundle = made_up_bundle(recipe, task)
    changed = tuple(replace(one, **features.get(one.name, {})) for one in bundle.spec.features)
    spec = replace(bundle.spec, features=changed, outcome=replace(bundle.spec.outcome, **(outcome or {})))
    return replace(bundle, spec=spec)


def saved(bundle, folder):
    path = folder / f"{len(list(folder.iterdir()))}.nearcase"
    save_bundle(bundle, path)
    return path


def added(service, bundle, folder):
    return operate(service.database, registry.register, saved(bundle, folder), activate_if_new=False).version


def models(service, *arguments):
    """The exit status and what the command says."""
    run = CliRunner().invoke(app, ["models", *map(str, arguments), "--database", service.url])
    if isinstance(run.exception, NearcaseError):
        return 1, run.exception.message
    if run.exception and not isinstance(run.exception, SystemExit):
        raise run.exception
    return run.exit_code, run.output


def rows_of(cohort, task=TaskKind.TWO_CLASSES):
    spec = version(task).spec
    names = [category.name for category in spec.outcome.classes]
    rows = [
        case.features | {"outcome": names[int(outcome)] if names else outcome}
        for case, outcome in zip(cases_of(spec, cohort), cohort.outcomes.tolist(), strict=True)
    ]
    if cohort.days is None:
        return rows
    return [row | {"years": f"{days / 365.25:.4f}"} for row, days in zip(rows, cohort.days, strict=True)]


def patients(count, seed=1, task=TaskKind.TWO_CLASSES):
    return rows_of(site_of(task, count, seed), task)


def upload(steward, rows):
    return answered(steward.post(f"{API}/samples", content=as_csv(rows), params={"confirm": True}), 201)
