"""Whether an erased patient's values lead to nobody else, so that unnamed rows that have them are theirs."""

from collections.abc import Mapping, Sequence

from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.linkage.chance import identifies_alone
from nearcase.domain.linkage.records import Mask, Records, feature_names


def singles_out(sought: Sequence[Mapping[str, Value]], everyone: Sequence[Mapping[str, Value]]) -> Mask:
    """Whether each sought row's features identify it among everyone's, of shape (sought,)."""
    rows, population = ([Sample(Case(one, {}), 0) for one in side] for side in (sought, everyone))
    names = feature_names(population)
    return identifies_alone(Records.of_samples(rows, names), Records.of_samples(population, names))
