"""Which remembered row a sent one is, where no identifier and date say so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.pairing import Unpaired

# With this share of a file's rows in the memory, or of the memory's in the file, it may be one table.
NEARLY_ALL = 0.95
# So many rows do not repeat remembered ones in their order by chance.
FEWEST_COPIED = 30


class Alike(StrEnum):
    """A steward's answer to whether rows that are alike are the same patients."""

    SAME = "same"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Twins:
    """By the place of a sent row, the id of a remembered one."""

    sure: dict[int, int]
    doubtful: dict[int, int]


def find_twins(
    remembered: Mapping[int, Sample],
    sent: Mapping[int, Sample],
    known: Mapping[int, Sequence[int]],
    answer: Alike | None,
) -> Twins:
    """The twins among the rows, beyond the pairs that are `known`. With an answer, none is doubtful."""
    rows = Unpaired(remembered, sent, known)
    sure = rows.pair_by_patient()
    sure |= rows.pair(rows.is_rare)
    is_sent_again = 2 * (len(known) + len(sure)) > min(len(sent), len(remembered))

    # The rows that are left have values which patients share, so only the file as a whole can tell.
    is_beyond_chance, is_a_copy = rows.overlap_is_beyond_chance(), rows.is_a_copy()
    common, plain = rows.pair(), len(known) + len(sure)
    doubtful = rows.pair_despite_names(rows.is_worth_a_question)
    overlap = (plain + len(common)) / max(min(len(sent), len(remembered)), 1) if rows.is_an_upload else 0
    is_sent_again |= overlap >= NEARLY_ALL and is_beyond_chance and rows.mostly_differ(common)
    tells_more = any(_tells_more(sent[place], remembered[key]) for place, key in common.items())
    is_a_repeat = is_a_copy and answer is None and (len(common) >= FEWEST_COPIED or not tells_more)
    if answer is Alike.SAME or (is_sent_again and overlap >= 1) or is_a_repeat:
        sure |= common
    elif is_sent_again and (len(common) <= plain or rows.mostly_differ(common)):
        for place, key in common.items():
            (sure if sent[place].outcome_key == remembered[key].outcome_key else doubtful)[place] = key
    elif is_beyond_chance or overlap >= NEARLY_ALL:
        doubtful |= common
    else:
        doubtful |= {place: key for place, key in common.items() if rows.is_worth_a_question(sent[place])}

    if is_beyond_chance or 2 * len(doubtful) > len(sent):
        doubtful |= rows.pair_despite_names(rows.is_new_to_the_memory)
    if (is_sent_again or is_beyond_chance) and rows.is_an_upload:
        doubtful |= rows.pair_despite_a_value()
    if answer is None:
        return Twins(sure, doubtful)
    return Twins(sure | doubtful if answer is Alike.SAME else sure, {})


def _tells_more(sent: Sample, remembered: Sample) -> bool:
    new, old = sent.case, remembered.case
    return bool((new.patient_id and not old.patient_id) or (new.observed_at and not old.observed_at))
