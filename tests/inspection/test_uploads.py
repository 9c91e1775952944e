from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.reading import CaseReader
from nearcase.inspection.uploads import inspect_upload, read_upload
from tests.support.inspection import clean, inspected, planted, table_from
from tests.support.table_commands import clinic

UPLOAD = {name: cells for name, cells in clinic(40, seed=9).items() if name != "patient_id"}


@cache
def model():
    return inspected(clean(), "outcome.missing = [9]\n[features]\nglucose = {}\npulse.missing = [-9]").read


def read(**columns):
    return read_upload(table_from(UPLOAD | columns), CaseReader(model().spec))


def doubts(**columns):
    new = Cohort.of(model().spec, read(**columns).samples)
    return [str(each) for each in inspect_upload(model().spec, new, model().cohort)]


def test_a_clean_upload_and_a_code_that_the_spec_knows_raise_no_doubt():
    assert doubts() == doubts(pulse=planted(UPLOAD["pulse"], -9)) == []


@pytest.mark.parametrize("code", [999, 0])
def test_a_code_that_the_spec_does_not_know_is_doubted(code):
    [doubt] = doubts(glucose=planted(UPLOAD["glucose"], code))
    assert doubt.startswith(f'"glucose": {code}, in 4 of the rows')


def test_a_second_unit_in_part_of_a_column_is_doubted():
    [doubt] = doubts(glucose=np.where(np.arange(40) % 4, UPLOAD["glucose"], UPLOAD["glucose"] / 18))
    assert "10 of its values are about 1" in doubt


def test_rows_with_the_code_for_an_unknown_outcome_are_left_out_and_listed():
    found = read(outcome=planted(UPLOAD["outcome"], 9))
    assert set(range(2, 42)) - set(found.row_numbers) == {5, 15, 25, 35}
    assert "unknown_outcome" in [warning.code for warning in found.warnings]


def test_a_repeating_identifier_is_the_patient():
    found = read(subject_id=np.arange(40) // 2)
    assert [sample.case.patient_id for sample in found.samples[:3]] == ["0", "0", "1"]


def test_a_required_cell_is_not_to_be_left_empty():
    spec = replace(model().spec, features=tuple(replace(one, required=True) for one in model().spec.features))
    new = Cohort.of(spec, read(glucose=planted(UPLOAD["glucose"], 999)).samples)
    [doubt] = inspect_upload(spec, new, model().cohort)
    assert doubt.message.endswith("fill in the values, or take those rows out.")
