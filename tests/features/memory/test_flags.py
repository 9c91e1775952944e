import pytest

from tests.support.service import HEART, MILD, Service, refused


@pytest.fixture(scope="module")
def scorer(tmp_path_factory, heart_bundle):
    with Service(f"sqlite:///{tmp_path_factory.mktemp('flags')}/db", heart_bundle) as service:
        yield service.client("scorer")


def one_and_batch(scorer, flag):
    case = {"features": MILD}
    return (
        scorer.post(f"{HEART}/scores?explain={flag}", json=case),
        scorer.post(f"{HEART}/scores/batch?explain={flag}", json={"cases": [case]}),
    )


@pytest.mark.parametrize(
    ("flag", "is_on"),
    [
        *((flag, True) for flag in ("true", "TRUE", "1", "yes", "on", "no&explain=yes")),
        *((flag, False) for flag in ("false", "False", "0", "no", "off")),
    ],
)
def test_one_score_and_a_batch_read_a_flag_alike(scorer, flag, is_on):
    one, batch = one_and_batch(scorer, flag)
    assert (one.status_code, batch.status_code) == (201, 200)
    assert ("drivers" in one.json(), "drivers" in batch.json()["results"][0]) == (is_on, is_on)


@pytest.mark.parametrize(
    ("flag", "field"), [("maybe", "explain"), ("2", "explain"), ("", "explain"), ("1&why=1", "why")]
)
def test_one_score_and_a_batch_refuse_a_flag_in_the_same_words(scorer, flag, field):
    one, batch = map(refused, one_and_batch(scorer, flag))
    # The rest of an unknown parameter's message lists each route's own.
    assert one["detail"].partition(". ")[0] == batch["detail"].partition(". ")[0]
    assert [fault["field"] for fault in one["errors"]] == [field]
