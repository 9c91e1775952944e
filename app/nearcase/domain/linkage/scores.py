"""Which of a site's scored cases were also uploaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.linker import link
from nearcase.domain.linkage.pairing import Pairs
from nearcase.domain.linkage.records import Records, feature_names, visit_key

_BLOCK = 1000
Rows = NDArray[np.float64]
Times = NDArray[np.datetime64]


class UploadLinks:
    """Links scored samples to uploaded ones, which are given by their ids.

    It reads the scored samples once, and not at all if nothing was uploaded. While it links, it holds those
    that could be linked as compact arrays, and afterwards nothing but the links.
    """

    def __init__(self, uploaded: Mapping[int, Sample], scored: Iterable[Sample]) -> None:
        self._by_score = _link_scores(uploaded, scored) if uploaded else {}
        # A visit may be scored, or scored again, after that reading.
        self._by_visit = {visit_key(one): key for key, one in uploaded.items() if one.case.observed_at}
        self._by_visit.pop(None, None)

    def sample_id(self, scored: Sample) -> int | None:
        """The id of the uploaded sample that is the same visit, or None."""
        return self._by_score.get(scored.score_id, self._by_visit.get(visit_key(scored)))


def link_dated_rows(first: Rows, first_times: Times, second: Rows, second_times: Times) -> Pairs:
    """The rows of two encoded tables without identifiers that are one visit, by their times and values."""
    sides = ((first, first_times), (second, second_times))
    records = [Records.of_cohort(Cohort(rows, np.zeros(len(rows)), (None,) * len(rows))) for rows, _ in sides]
    return link(
        *(replace(one, times=at.astype(np.uint64)) for one, (_, at) in zip(records, sides, strict=True))
    ).pairs


def _link_scores(uploaded: Mapping[int, Sample], scored: Iterable[Sample]) -> dict[str | None, int]:
    names, patients = feature_names(uploaded.values()), {one.case.patient_id for one in uploaded.values()}
    stream = iter(scored)
    if None not in patients:
        stream = (one for one in stream if not one.case.patient_id or one.case.patient_id in patients)
    blocks, score_ids = [Records.of_samples([], names)], []
    while block := list(islice(stream, _BLOCK)):
        blocks.append(Records.of_samples(block, names))
        score_ids.append(np.array([one.score_id for one in block], dtype=np.bytes_))
    reference = Records.concatenate(blocks)
    blocks.clear()
    old, new = link(reference, Records.of_samples(list(uploaded.values()), names)).pairs
    ids = list(uploaded)
    return {score_ids[at // _BLOCK][at % _BLOCK].decode(): ids[row] for at, row in zip(old, new, strict=True)}
