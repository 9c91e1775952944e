"""Which of a record's resources are of which feature, and which only seem to be."""

from collections.abc import Mapping
from functools import cache, cached_property

from nearcase.adapters.fhir.records.record import Heading, Reason, Record
from nearcase.adapters.fhir.records.resources import Concept, Entry, Observation, Result
from nearcase.domain.spec.site_terms import SiteTerms
from nearcase.domain.spec.vocabulary import Vocabulary


class Matches:
    def __init__(self, record: Record, vocabularies: Mapping[str, Vocabulary], terms: SiteTerms) -> None:
        self.record = record
        self.vocabularies = vocabularies
        self.terms = terms
        self.suspected = cache(self._suspected)
        self.results_in = cache(_results_in)

    def coded(self, vocabulary: Vocabulary, kind: str) -> list[Heading]:
        """The headings with one of the feature's codes, whoever their resources' subject is."""
        return [one for one in self.record.headings if one.kind == kind and vocabulary.is_coded_by(one.codes)]

    def _suspected(self, vocabulary: Vocabulary, kind: str) -> dict[Heading, Reason]:
        """The headings that no feature reads and that may be this one's, each with why it is not read."""
        bare = {code.code for code in vocabulary.codes}
        found = {}
        for one in (one for one in self.unread if one.kind == kind):
            if one.is_catalogued:
                if vocabulary.is_akin_to(one.codes):
                    found[one] = Reason.UNKNOWN_CODE
            elif not bare.isdisjoint(one.words):
                found[one] = Reason.OTHER_SYSTEM
            elif vocabulary.is_named_by(one.names):
                found[one] = Reason.UNKNOWN_CODE
        return found

    @cached_property
    def unread(self) -> list[Heading]:
        """The headings to which neither the model nor the site has given a meaning."""
        known = [one for whole in self.vocabularies.values() for one in (whole, *whole.parts)]
        return [
            heading
            for heading in self.record.headings
            if not self.terms.ignores(heading.codes)
            and not any(one.is_coded_by(heading.codes) for one in known)
        ]


def _results_in(entry: Entry) -> dict[Concept, list[Result]]:
    """An Observation and its components, by what each is of. Nothing, if it is malformed."""
    found: dict[Concept, list[Result]] = {}
    if observation := entry.read_if_sound(Observation):
        for result in (observation, *observation.component):
            found.setdefault(result.code, []).append(result)
    return found
