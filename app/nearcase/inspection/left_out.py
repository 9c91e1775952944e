"""Rows that are left out must be like the rest, whatever the cause. Otherwise the rest misstate the risk."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearcase.domain.matching import listed
from nearcase.domain.wording import estimate
from nearcase.inspection.contrasts import Contrast, outcome_contrast, rank_contrast
from nearcase.inspection.findings import Answer, TableFinding
from nearcase.inspection.proposals import question, question_of_confirming
from nearcase.kernels.arrays import Bools, Floats
from nearcase.specs.table_column import TableColumn

# In standard deviations: how far the mean of the rows that are used must lie from that of all, to matter.
_NOTABLE_SHIFT = 0.03
_MOST_UNCOMPARED_SHARE = 0.15
# A column belongs to some rows where its share of filled cells is so much higher in them.
_FILLED_ELSEWHERE = 0.6
_LEAST_ROWS = 8


def unlike_rows(
    is_left_out: Bools,
    outcome: TableColumn,
    times: Floats | None,
    features: Sequence[TableColumn],
    others: Sequence[TableColumn],
) -> Iterator[TableFinding]:
    """A question if the rows that training leaves out are unlike the rest."""
    if bias := selection_bias(is_left_out, outcome, times, features, others):
        message = (
            f"{bias} Give each patient's features, outcome and time in one row. One who was lost to "
            "follow-up is censored: see --time and --censored."
        )
        yield question_of_confirming("left_out_rows", outcome.header, message, "train without those rows")


def selection_bias(
    is_left_out: Bools,
    outcome: TableColumn,
    times: Floats | None,
    features: Sequence[TableColumn] = (),
    others: Sequence[TableColumn] = (),
) -> str | None:
    """How the rows differ from the rest in outcome or follow-up, or hold features that the rest lack."""
    if is_left_out.all() or not is_left_out.any():
        return None
    evidence = []
    if _biases(contrast := outcome_contrast(outcome, is_left_out)):
        evidence.append(f"They differ in outcome: {contrast.description}.")
    if times is not None and _biases(rank_contrast(times, is_left_out)):
        theirs, usual = (
            estimate(float(np.nanmedian(times[rows])), 2) for rows in (is_left_out, ~is_left_out)
        )
        evidence.append(f"Their median follow-up is {theirs}, against {usual} for the rest.")
    # Any other column is only named, since it may hold the time that those rows lack.
    if elsewhere := [
        each.header for each in (others if evidence else features) if _is_filled_in(each, is_left_out)
    ]:
        evidence.append(f"They have values in {listed(elsewhere, 5)}, which the rest mostly lack.")
    if not evidence:
        return None
    return (
        f"{is_left_out.sum():,} of {len(is_left_out):,} rows would be left out for lack of an outcome or a "
        f"time, and they are unlike the rest. {' '.join(evidence)} The rest would misstate the risk."
    )


def unknown_outcomes(outcome: TableColumn, lacks_time: bool) -> Iterator[TableFinding]:
    """A question where many have no outcome. Under a horizon with no time, they may have been lost early."""
    share = 1 - outcome.counts.total() / len(outcome.cells)
    if outcome.counts and share > _MOST_UNCOMPARED_SHARE:
        message = (
            f"{share:.0%} of the rows have no outcome, and would be left out. Were those patients followed "
            "too briefly to tell? Then the rest overstate the risk: give how each follow-up ended, with "
            '--time and --horizon. Otherwise write missing = [""] in a spec\'s [outcome].'
        )
        answer = Answer({("outcome", "missing"): [*outcome.missing, ""]}, "train without those rows")
        yield question("blank_outcomes", outcome.header, message, answer, is_safe=not lacks_time)


def _biases(contrast: Contrast) -> bool:
    return contrast.is_clear and contrast.share * abs(contrast.difference) > _NOTABLE_SHIFT


def _is_filled_in(column: TableColumn, rows: Bools) -> bool:
    is_filled = np.array(column.keys) != ""
    return bool(
        rows.sum() >= _LEAST_ROWS and is_filled[rows].mean() - is_filled[~rows].mean() > _FILLED_ELSEWHERE
    )
