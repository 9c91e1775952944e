"""The patients' characteristics by outcome, as TRIPOD+AI's item 20b asks."""

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups, is_small
from nearcase.evaluation.model_card import Characteristic, Characteristics, Quartiles
from nearcase.kernels.arrays import Bools, Floats, Ints

MOST_GROUPS = 6
MOST_CATEGORIES = 12


def characteristics(spec: Spec, cohort: Cohort) -> Characteristics:
    """Each feature in all the rows, and by outcome where the outcomes are few."""
    by_outcome = {
        name: rows for name, rows in evaluator_for(spec.outcome).rows_by_outcome(cohort).items() if rows.any()
    }
    hidden = hidden_groups([cohort.patients(rows) for rows in by_outcome.values()])
    shown = {name: rows for at, (name, rows) in enumerate(by_outcome.items()) if at not in hidden}
    groups = shown if len(shown) <= MOST_GROUPS else {}
    masks = list(groups.values())
    # The rows of any hidden outcomes could be worked out from the rest, so they count in what is hidden.
    masks.append(~np.any([np.zeros(len(cohort), dtype=np.bool_), *masks], axis=0))
    rows = [
        Characteristic(feature.name, level, tuple(cells[:-1]))
        for feature, column in zip(spec.features, cohort.rows.T, strict=True)
        for level, cells in _summaries(feature, column, masks, cohort).items()
    ]
    return Characteristics({name: int(among.sum()) for name, among in groups.items()}, tuple(rows))


def _summaries(
    feature: Feature, column: Floats, groups: list[Bools], cohort: Cohort
) -> dict[str | None, list[Quartiles | int | None]]:
    """By level, the summary of all the rows and then of each group."""
    is_known = ~np.isnan(column)
    if feature.kind is Kind.NUMBER:
        return {None: [_quartiles(column, is_known & rows, cohort) for rows in (is_known, *groups)]}
    names = [each.name for each in feature.categories] or ["no", "yes"]
    if len(names) > MOST_CATEGORIES:
        return {}
    levels = [*(column == at for at in range(len(names))), ~is_known]
    patients = np.array([[cohort.patients(level & rows) for rows in groups] for level in levels])
    is_hidden = _suppressed(patients)
    hidden_totals = hidden_groups([cohort.patients(level) for level in levels])
    counts: dict[str | None, list[Quartiles | int | None]] = {}
    for at, (name, level) in enumerate(zip(names, levels, strict=False)):
        cells = [
            None if hide else int((level & rows).sum())
            for rows, hide in zip(groups, is_hidden[at], strict=True)
        ]
        counts[name] = [None] * (1 + len(groups)) if at in hidden_totals else [int(level.sum()), *cells]
    return counts if feature.categories else {"yes": counts["yes"]}


def _suppressed(patients: Ints) -> Bools:
    """The small cells, and others beside them until no row or column of the table gives one away."""
    is_hidden = np.vectorize(is_small)(patients)
    while True:
        before = is_hidden.sum()
        for counts, hidden in [
            *zip(patients, is_hidden, strict=True),
            *zip(patients.T, is_hidden.T, strict=True),
        ]:
            others = np.flatnonzero(~hidden & (counts > 0))
            if len(others) and hidden.any() and (hidden.sum() == 1 or is_small(counts[hidden].sum())):
                hidden[others[counts[others].argmin()]] = True
        if is_hidden.sum() == before:
            return np.asarray(is_hidden)


def _quartiles(column: Floats, rows: Bools, cohort: Cohort) -> Quartiles | None:
    if cohort.patients(rows) < SMALLEST_GROUP:
        return None
    return Quartiles(*(float(f"{each:.3g}") for each in np.quantile(column[rows], [0.25, 0.5, 0.75])))
