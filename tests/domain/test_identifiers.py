import pytest

from nearcase.domain.limits import Limits
from nearcase.domain.reading import read_patient_id
from tests.support.tables import refusal


@pytest.mark.parametrize("sent", ["007", "7", "2024/0012", "病案 12", "a%20b", "=1+1", "ＡＢ", "x" * 128])
def test_an_identifier_is_kept_exactly(sent):
    assert read_patient_id(sent, Limits()) == sent


@pytest.mark.parametrize(
    "sent", [7, "", " ", ".", "..", "secret\0", "secret\ud800", "secret\n", "secret" * 22]
)
def test_an_identifier_that_cannot_be_stored_or_routed_is_refused_without_being_shown(sent):
    assert "secret" not in refusal(read_patient_id, sent, Limits()).message
