import re
from pathlib import Path

import orjson
import pytest

import nearcase
from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.values import example_case
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import TaskKind
from nearcase.tasks import stored_prediction
from tests.support.cohorts import made_up_bundle


def predicted(task):
    bundle = made_up_bundle(task=task)
    [prediction] = SiteModel.fit(bundle).predict([CaseReader(bundle.spec).case(example_case(bundle.spec))])
    return bundle.model.task, prediction


@pytest.mark.parametrize("task", TaskKind)
def test_a_prediction_comes_back_from_its_stored_figures(task):
    _, prediction = predicted(task)

    figures = orjson.loads(orjson.dumps(prediction.stored()))

    assert stored_prediction(figures, prediction.imputed, prediction.warnings) == prediction


@pytest.mark.parametrize("task", TaskKind)
def test_a_prediction_fills_every_column_of_its_task(task):
    task, prediction = predicted(task)

    assert set(task.result_columns) - {"tier"} == set(prediction.cells())


def test_only_the_tasks_compare_kinds_of_task():
    package = Path(nearcase.__file__).parent
    comparison = re.compile(r"(is|is not|==|!=) (TaskKind\.|\"(two_classes|several_classes|time_to_event))")
    files = [file for pattern in ("*.py", "*.html") for file in package.rglob(pattern)]

    found = [file.name for file in files if comparison.search(file.read_text("utf-8"))]

    assert len(files) > 100
    assert found == []
