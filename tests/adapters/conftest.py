import itertools
from dataclasses import replace

import pytest

from nearcase.bundle.archive import save_bundle
from nearcase.domain.spec import LOINC, SNOMED, Code, TaskKind
from tests.support.cohorts import made_up_bundle
from tests.support.service import Service

_sites = (f"site-{number}" for number in itertools.count())
# The made-up model, as its author would tie it to FHIR. Every feature that it uses can be found.
_CODED = {
    "age": {"analyte": "age", "unit": "years"},
    "glucose": {"analyte": "glucose", "unit": "mg/dL", "codes": (Code(LOINC, "2339-0"),)},
    "weight": {"analyte": "weight", "unit": "kg", "codes": (Code(LOINC, "29463-7"),)},
    "waist": {"analyte": "waist", "unit": "cm", "codes": (Code(LOINC, "8280-0"),)},
    "smoker": {"codes": (Code(SNOMED, "77176002"), Code(LOINC, "64234-8"))},
    "pain": {"codes": (Code("urn:local", "pain"),)},
}


def _coded(feature):
    answers = tuple(replace(one, codes=(Code("urn:local", one.name),)) for one in feature.categories)
    return replace(feature, categories=answers, **_CODED[feature.name])


def _saved(folder, name, task, glucose_label="Glucose", **outcome):
    trained = made_up_bundle(task=task)
    features = tuple(
        replace(_coded(one), label=glucose_label if one.name == "glucose" else "")
        for one in trained.spec.features
    )
    spec = replace(trained.spec, features=features, outcome=replace(trained.spec.outcome, **outcome))
    save_bundle(replace(trained, name=name, spec=spec), folder / name)
    return folder / name


@pytest.fixture(scope="session")
def risk_bundle(tmp_path_factory):
    return _saved(
        tmp_path_factory.mktemp("coded"), "risk", TaskKind.TWO_CLASSES, label="Stroke", horizon="5 years"
    )


@pytest.fixture(scope="package")
def server(tmp_path_factory, checkup_bundle, heart_bundle, risk_bundle):
    folder = tmp_path_factory.mktemp("fhir")
    marked_up = "![x](http://www.a.example/x) <b>*G*</b>\n# big"
    bundles = (
        _saved(folder, "grade", TaskKind.SEVERAL_CLASSES, label="Grade", horizon="30 days"),
        _saved(folder, "followed", TaskKind.TIME_TO_EVENT, label="Stroke"),
        _saved(folder, "level", TaskKind.NUMBER, label="Pressure", unit="mmHg", horizon="6 months"),
        _saved(folder, "wordy", TaskKind.TWO_CLASSES, marked_up, label="Long\nname " * 20, horizon="1 year"),
    )
    with Service(f"sqlite:///{folder}/db", checkup_bundle, heart_bundle, risk_bundle, *bundles) as running:
        yield running


@pytest.fixture
def site():
    return next(_sites)


@pytest.fixture
def client(server, site):
    """Each test has a site of its own."""
    return server.client("steward", site)
