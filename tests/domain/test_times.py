from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from nearcase.domain.cases.times import read_time
from tests.support.tables import refusal


@pytest.mark.parametrize("text", ["2024-03-04", "20240304", "2024/3/4", "2024.3.4", "2024年3月4日"])
def test_a_date_with_the_year_first_is_that_day(text):
    assert read_time(text, UTC) == datetime(2024, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-04T13:30:00Z",
        "2024-03-04T21:30:00+08:00",
        "2024-03-04 08:30-0500",
        "2024/3/4 1:30 pm",
        "2024年3月4日13时30分",
        "2024-03-04 13:30:00 UTC",
    ],
)
def test_a_time_comes_out_in_utc(text):
    assert read_time(text, UTC).isoformat() == "2024-03-04T13:30:00+00:00"


def test_a_time_without_a_zone_is_in_the_configured_one():
    assert read_time("2024-03-04 09:30", ZoneInfo("Asia/Shanghai")).isoformat() == "2024-03-04T01:30:00+00:00"


@pytest.mark.parametrize(
    "raw",
    [
        *("2024", "2024-03", 45306, "45306", 1705276800, "1705276800", True, "", "03/04/2024", "2024-02-30"),
        *("2024-W10-1", "2024-03-04+08:00", "2024/3/4 13:30 AM", "0001-01-01T00:00+23:00", "9999-12-31"),
    ],
)
def test_what_is_no_certain_date_is_refused(raw):
    assert refusal(read_time, raw, UTC).problems[0].field == "observed_at"


def test_a_time_may_be_up_to_a_day_ahead():
    soon = datetime.now(UTC) + timedelta(hours=23)
    assert read_time(soon.isoformat(), UTC) == soon
    assert "future" in refusal(read_time, (soon + timedelta(hours=2)).isoformat(), UTC).message


def test_a_date_alone_is_certain_where_the_clocks_change_at_midnight():
    assert read_time("2024-09-08", ZoneInfo("America/Santiago")) == datetime(2024, 9, 8, 4, tzinfo=UTC)
