from datetime import UTC, datetime

from nearcase.domain.reading import CaseReader
from nearcase.specs.loading import read_spec
from nearcase.tabular.cases import OutcomeRow, read_outcomes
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


def test_the_score_id_column_is_needed():
    assert refusal(read_outcomes, table_of("died\n1\n"), READER).problems[0].field == "score_id"
