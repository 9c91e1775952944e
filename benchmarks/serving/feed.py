"""HL7 messages a second, and a million results from long tables, with two watched models.

python -m benchmarks.serving.feed [--postgresql URL] [--results 1000000]
"""

import argparse
import asyncio
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.serving.load import run_load
from benchmarks.serving.ours import Ours, serving
from tests.support.bundles import demo_bundle, train_demo
from tests.support.feeds import Feed
from tests.support.live import nearcase
from tests.support.service import answered

PATIENTS, CONNECTIONS, ROWS_IN_A_FILE, RESULTS_EACH = 1000, 32, 100_000, 100
# Each has its code, its unit and a typical value. The two models read all but the last three.
PANEL = (
    ("4548-4", "%", 6), ("2093-3", "mg/dL", 200), ("2085-9", "mg/dL", 50), ("8480-6", "mm[Hg]", 130),
    ("8462-4", "mm[Hg]", 80), ("39156-5", "kg/m2", 28), ("8280-0", "cm", 98), ("2160-0", "mg/dL", 1),
    ("2823-3", "mmol/L", 4.2), ("718-7", "g/dL", 14),
)  # fmt: skip
START = datetime.now(UTC) - timedelta(days=20)
chance = random.Random(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", metavar="URL", help="a database that may be filled")
    parser.add_argument("--rounds", type=int, default=8, help="messages for each patient")
    parser.add_argument("--results", type=int, default=1_000_000)
    options = parser.parse_args()
    with serving(options.postgresql) as ours, TemporaryDirectory() as folder:
        for bundle in (train_demo("checkup", Path(folder)), demo_bundle("framingham", Path(folder))):
            nearcase("models", "add", bundle, "--database", ours.database)
        feed = Feed(ours.steward.http, ours.steward.key).watch().watch(model="checkup")
        if options.rounds:
            send_messages(ours, feed, options.rounds)
        if options.results:
            load_tables(ours, feed, options.results)


def send_messages(ours: Ours, feed: Feed, rounds: int) -> None:
    answered(feed.post("/v1/results", content=table(range(PATIENTS), visits=1)))
    messages = [oru(patient, number) for number in range(1, rounds + 1) for patient in range(PATIENTS)]
    for connections, some in ((1, messages[:PATIENTS]), (CONNECTIONS, messages[PATIENTS:])):
        began = time.perf_counter()
        waits = asyncio.run(_post_all(ours, iter(some), connections))
        print(
            f"{connections} at a time: {len(some) / (time.perf_counter() - began):,.0f} messages a second, "
            f"listed after {1000 * median(waits):.0f} ms (median) and {1000 * max(waits):.0f} ms at most."
        )
    assert len(feed.scores("0")) == rounds + 1


async def _post_all(ours: Ours, messages: Iterator[bytes], connections: int) -> list[float]:
    """How long each waited for its ACK. An HTTP library would take a good part of the machine."""
    waits = []
    head = f"POST /v1/results HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ours.steward.key}\r\n".encode()

    async def send() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", ours.steward.http.base_url.port)
        for message in messages:
            began = time.perf_counter()
            writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(message), message))
            await reader.readuntil(b"\rMSA|")
            assert await reader.readuntil(b"\r") == b"AA|1\r"
            waits.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(send() for _ in range(connections)))
    return waits


def load_tables(ours: Ours, feed: Feed, count: int) -> None:
    """The second half is loaded beside four connections of single scores."""
    each, singles = ROWS_IN_A_FILE // RESULTS_EACH, ours.single_scores()
    starts = range(PATIENTS, PATIENTS + count // RESULTS_EACH, each)
    print("| results | results a second | resident memory, MB | single scores' 99th percentile, ms |")
    print("| --- | --- | --- | --- |")
    with ThreadPoolExecutor(1) as thread:
        for number, start in enumerate(starts, 1):
            body = table(range(start, start + each), RESULTS_EACH // len(PANEL))
            beside = thread.submit(run_load, singles, 4, 3, pause_ms=40) if 2 * number > len(starts) else None
            began = time.perf_counter()
            answer = answered(feed.post("/v1/results", content=body))
            rate = answer["stored"] / (time.perf_counter() - began)
            assert answer["scores"] == 2 * each
            p99 = f"{beside.result().p99_ms:.0f}" if beside else ""
            print(
                f"| {number * ROWS_IN_A_FILE:,} | {rate:,.0f} | {ours.megabytes():.0f} | {p99} |", flush=True
            )


def values() -> Iterator[tuple[str, str, float]]:
    return ((code, unit, round(typical * chance.uniform(0.9, 1.1), 1)) for code, unit, typical in PANEL)


def oru(patient: int, number: int) -> bytes:
    at = f"{START + timedelta(hours=number):%Y%m%d%H%M%S%z}"
    segments = [
        rf"MSH|^~\&|LAB|NORTH|NEARCASE|NORTH|{at}||ORU^R01|1|P|2.5.1",
        f"PID|1||{patient}^^^NORTH^MR||Made^Up||19650101|F",
        f"OBR|1||F{number}|PANEL|||{at}",
        *(f"OBX|1|NM|{code}^Test^LN||{value}|{unit}|||||F" for code, unit, value in values()),
    ]
    return "\r".join(segments).encode()


def table(patients: range, visits: int) -> bytes:
    lines = ["patient_id,observed_at,code,name,value,unit"]
    for patient in patients:
        facts = ("birth_date", "1965-01-01"), ("sex", "female"), ("smoking", "never")
        lines += [f"{patient},{START - timedelta(400):%F},,{name},{value}," for name, value in facts]
        for visit in range(visits):
            at = (START - timedelta(days=30 * visit, minutes=chance.randrange(600))).isoformat(
                timespec="seconds"
            )
            lines += [f"{patient},{at},loinc|{code},,{value},{unit}" for code, unit, value in values()]
    return "\n".join(lines).encode()


if __name__ == "__main__":
    main()
