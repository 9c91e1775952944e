"""How much less certain a score is for resting on old values."""

from functools import lru_cache

from nearcase.bundle.predictor import Predictor
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.encoding import encode
from nearcase.domain.cases.values import example_case
from nearcase.domain.spec import Spec


class Ageing:
    """A carried value counts as known when it is new, and as a gap at the end of its look-back."""

    def __init__(self, spec: Spec, model: Predictor) -> None:
        self._spec, self._model, self._example = spec, model, example_case(spec)
        self._variance_with = lru_cache(4096)(self._find_variance)

    def variance(self, case: Case) -> float:
        """What the ages of the case's carried values add to the variance of its link."""
        added, known = 0.0, frozenset(case.features)
        # Older values are left out first, since newer ones may stand in for them.
        for share in sorted(set(case.staleness.values()), reverse=True):
            fewer = known.difference([name for name, own in case.staleness.items() if own == share])
            added += share * max(self._variance_with(fewer) - self._variance_with(known), 0)
            known = fewer
        return added

    def _find_variance(self, known: frozenset[str]) -> float:
        """The variance from gaps, in an ordinary case that has only these features."""
        case = {name: self._example[name] for name in known}
        _, variance = self._model.standardise(encode(self._spec, [case]))
        return 0.0 if variance is None else float(variance[0])
