"""The server's memory over ten minutes of single scores on 32 connections.

python -m benchmarks.serving.soak
"""

from pathlib import Path

from benchmarks.serving.load import run_load
from benchmarks.serving.ours import serving


def main() -> None:
    with serving() as ours:
        scores = 0.0
        print("| minute | requests a second | resident memory, MB |\n| --- | --- | --- |")
        for minute in range(1, 11):
            rate = run_load(ours.single_scores(), 32, 60).rate
            scores += 60 * rate
            print(f"| {minute} | {rate:,.0f} | {ours.megabytes():.0f} |", flush=True)
        size = Path(ours.database.removeprefix("sqlite:///")).stat().st_size
        print(f"{scores:,.0f} scores, at {size / scores:,.0f} bytes of database each")


if __name__ == "__main__":
    main()
