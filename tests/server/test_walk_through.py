"""The README's walk-through, against a real server process."""

from statistics import mean

from nearcase.bundled import MODELS
from tests.support.bundles import swiss_rows
from tests.support.live import LiveServer, nearcase
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered


def brier(client, rows):
    scored = [(score, row) for score, row in zip(client.batch(rows), rows, strict=True) if "id" in score]
    assert len(scored) > 0.95 * len(rows)
    return mean((score["probability"] - int(row["outcome"])) ** 2 for score, row in scored)


def test_train_score_follow_onboard_and_restart(tmp_path, sqlite_url):
    bundle, heart = tmp_path / "heart.nearcase", MODELS / "heart"
    nearcase(
        "train",
        heart / "data.csv",
        "--outcome",
        "outcome",
        "--spec",
        heart / "spec.toml",
        "--out",
        bundle,
        "--no-validate",
    )
    key = nearcase(
        "keys", "add", "--role", "steward", "--site", "zurich", "--database", sqlite_url
    ).stdout.strip()
    uploaded, others = swiss_rows()[:60], swiss_rows()[60:]

    with LiveServer(tmp_path, "--model", bundle, "--database", sqlite_url) as server:
        assert server.url.startswith("http://127.0.0.1:")
        steward = server.client(key)
        for features, day in ((SEVERE, "2026-07-01"), (MILD, "2026-01-01"), (WORSE, "2026-04-01")):
            steward.score(features, "000123", day)
        assert (steward.trend("000123")["direction"], steward.trend("000123")["alert"]) == ("rising", True)
        by_command = nearcase("score", bundle, heart / "switzerland.csv").stdout.splitlines()[1].split(",")[0]
        by_http = answered(
            steward.post(f"{HEART}/scores/batch", content=(heart / "switzerland.csv").read_bytes())
        )
        assert by_http["results"][0]["probability"] == float(by_command)

        before = brier(steward, others)
        answered(steward.upload(uploaded), 201)
        after = brier(steward, others)
        assert after < 0.7 * before
        history, trend = steward.history("000123"), steward.trend("000123")

    with LiveServer(tmp_path, env={"NEARCASE_DATABASE": sqlite_url}) as server:
        steward = server.client(key)
        assert (steward.history("000123"), steward.trend("000123")) == (history, trend)
        assert brier(steward, others) == after
