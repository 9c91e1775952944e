"""The problems of many rows as one error, in which one that runs down a column is said once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from nearcase.domain.errors import InvalidInput, Problem

# Up to so many cells with one problem are listed one by one.
MOST_LISTED_SINGLY = 4
_MOST_RUNS = 10


def combine_problems(problems: Iterable[Problem]) -> InvalidInput:
    """An error that lists the problems, each once."""
    return InvalidInput.of(*deduplicate_problems(problems))


def deduplicate_problems(problems: Iterable[Problem]) -> list[Problem]:
    """The problems by row, the header's first. One that many rows share stands at the first of them."""
    rows: dict[tuple[str | None, str], list[int | None]] = {}
    for problem in problems:
        rows.setdefault((problem.field, problem.message), []).append(problem.row)
    said = []
    for (field, message), theirs in rows.items():
        each = [Problem(message, field, row) for row in theirs[: MOST_LISTED_SINGLY + 1]]
        if len(each) > MOST_LISTED_SINGLY:
            others = list(filter(None, theirs[1:]))
            each = [
                replace(each[0], message=f"{message} The same in {len(others):,} more rows: {_runs(others)}.")
            ]
        said += each
    return sorted(said, key=lambda problem: problem.row or 0)


def _runs(rows: Sequence[int]) -> str:
    """Rising numbers as "3 to 9, 12, 14 to 41"."""
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    named = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RUNS]]
    return ", ".join(named) + (" and later ones" if len(runs) > _MOST_RUNS else "")
