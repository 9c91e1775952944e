"""Which of a table's rows a model was trained on. A bundle keeps no identifiers, so the values must tell."""

from typing import NamedTuple

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.started import StartedModel
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.linker import Evidence, link
from nearcase.domain.linkage.records import Records
from nearcase.kernels.arrays import Bools

# If a larger share of a table equals training rows as it may by chance, copies can hide among those.
_MOST_UNDECIDED = 0.1


class TrainingOverlap(NamedTuple):
    # Shape (rows,): whether the bundle, or one that it started from, was trained on the row.
    seen: Bools
    # The names of those bundles whose training rows are too alike to be sure that all were found.
    undecided: tuple[str, ...]


def find_training_rows(bundle: Bundle, cohort: Cohort) -> TrainingOverlap:
    """The cohort's rows that are known to be training rows, even with a longer follow-up or fewer columns."""
    model = bundle.model
    if not (model.training and cohort):
        return TrainingOverlap(np.zeros(len(cohort), dtype=np.bool_), ())
    linker = link(Records.of_cohort(model.training), Records.of_cohort(cohort))
    seen = linker.evidence >= Evidence.COPY
    share_by_chance = np.mean(linker.evidence == Evidence.EQUAL)
    may_hide_copies = share_by_chance > _MOST_UNDECIDED or np.any(linker.evidence == Evidence.OVERLAP)
    undecided = (bundle.name,) if may_hide_copies and linker.is_free_reference.any() else ()
    if not isinstance(model, StartedModel):
        return TrainingOverlap(seen, undecided)
    start = find_training_rows(model.start, cohort.select(model.shared))
    return TrainingOverlap(seen | start.seen, undecided + start.undecided)
