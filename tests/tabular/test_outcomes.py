from datetime import UTC, datetime

import pytest

from nearcase.domain.reading import CaseReader
from nearcase.specs.loading import read_spec
from nearcase.tabular.cases import OutcomeRow
from nearcase.tabular.outcomes import read_outcomes
from tests.support.tables import refusal, table_of

READER = CaseReader(read_spec('outcome.column = "died"\n[features.x]'))


def test_outcomes_are_read_under_either_name_with_an_optional_time():
    for column in ("Died", "outcome"):
        table = table_of(f"Score ID;{column};outcome_at\n0012;yes;25.03.2024\nab;0;\n")
        assert read_outcomes(table, READER).rows == [
            OutcomeRow(2, "0012", 1, datetime(2024, 3, 25, tzinfo=UTC)),
            OutcomeRow(3, "ab", 0, None),
        ]


def test_every_bad_cell_is_listed():
    table = table_of("score_id,outcome,outcome_at\n,1,\nb,maybe,\nc,1,03/04/2024\n")
    places = [(problem.row, problem.field) for problem in refusal(read_outcomes, table, READER).problems]
    assert places == [(2, "score_id"), (3, "outcome"), (4, "outcome_at")]


def test_a_column_must_name_the_score_or_the_patient():
    assert "score_id" in refusal(read_outcomes, table_of("died\n1\n"), READER).problems[0].message


@pytest.mark.parametrize(
    "header", ["patient_id,outcome_at,died", "Patient,Date,Outcome", "MRN,Last contact,Vital status"]
)
def test_a_row_may_name_its_patient_and_date_under_the_usual_headers(header):
    assert read_outcomes(table_of(f"{header}\n007,25/03/2024,yes\n"), READER).rows == [
        OutcomeRow(2, None, 1, datetime(2024, 3, 25, tzinfo=UTC), patient_id="007")
    ]


def test_a_register_of_events_needs_no_outcome_column_but_a_list_of_contacts_does():
    read = read_outcomes(table_of("Patient ID,Event date\na,2024-03-25\nb,\n"), READER)
    assert [(row.patient_id, row.outcome) for row in read.rows] == [("a", 1)]
    for table in ("patient_id,Last seen\na,2024-03-25\n", "patient_id,Event date,ending\na,2024-03-25,0\n"):
        assert refusal(read_outcomes, table_of(table), READER).problems[0].field == "died"


def test_a_column_of_dates_is_not_ignored_while_rows_go_undated():
    table = table_of("patient_id,died,Sterbedatum,Date of birth\na,1,2024-03-25,1950-01-01\n")
    assert [problem.field for problem in refusal(read_outcomes, table, READER).problems] == ["Sterbedatum"]


def test_beside_a_score_a_bare_date_is_not_the_outcomes():
    [row] = read_outcomes(table_of("score_id,died,date\nab,1,2024-03-25\n"), READER).rows
    assert row.outcome_at is None
