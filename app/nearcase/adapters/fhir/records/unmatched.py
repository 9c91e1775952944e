"""The codes in a record that a site might map, without anything of the patient."""

from collections.abc import Iterator, Mapping

from nearcase.adapters.fhir.records.matches import Matches
from nearcase.adapters.fhir.records.record import Finding, Heading, Reason
from nearcase.adapters.fhir.records.resources import Concept, Observation, Result
from nearcase.adapters.fhir.records.results import could_be_of
from nearcase.domain.spec import Kind
from nearcase.domain.spec.codes import DIAGNOSES, UnmatchedCode
from nearcase.domain.spec.vocabulary import Vocabulary

MOST_A_RECORD = 200
_LONGEST_TEXT = 200


def unmatched_codes(matches: Matches, findings: Mapping[str, Finding]) -> tuple[UnmatchedCode, ...]:
    """Each code and unit once. Those that seem meant for a feature come first, and so are never cut off."""
    found: dict[tuple[str, str, str], UnmatchedCode] = {}
    for one in _unmatched(matches, findings):
        found.setdefault((one.system, one.code, one.unit), one)
        if len(found) == MOST_A_RECORD:
            break
    return tuple(found.values())


def _unmatched(matches: Matches, findings: Mapping[str, Finding]) -> Iterator[UnmatchedCode]:
    for name, whole in matches.vocabularies.items():
        for vocabulary in (whole, *whole.parts):
            yield from _unread_values(vocabulary, findings[name], matches)
            yield from _lookalikes(vocabulary, matches)
    reads_conditions = any(one.feature.kind is Kind.FLAG for one in matches.vocabularies.values())
    for heading in (one for one in matches.unread if not one.is_catalogued):
        if heading.kind == "Condition":
            # A standard code of some other disease is no use to a site, and is the patient's own business.
            if reads_conditions and not any(code.system in DIAGNOSES for code in heading.codes):
                yield from _codes(heading.concept, heading.kind, None, None)
        elif (result := _first_result(heading, matches)) and not _is_panel(result):
            yield from _codes(heading.concept, heading.kind, result, None)


def _lookalikes(vocabulary: Vocabulary, matches: Matches) -> Iterator[UnmatchedCode]:
    name = vocabulary.feature.name
    for heading in matches.suspected(vocabulary, "Observation"):
        if (result := _first_result(heading, matches)) and could_be_of(result, vocabulary):
            yield from _codes(heading.concept, heading.kind, result, name)
    if vocabulary.feature.kind is Kind.FLAG:
        for heading in matches.suspected(vocabulary, "Condition"):
            yield from _codes(heading.concept, heading.kind, None, name)


def _unread_values(vocabulary: Vocabulary, finding: Finding, matches: Matches) -> Iterator[UnmatchedCode]:
    """The units and answers that could not be read under a code that could."""
    name = vocabulary.feature.name
    for entry in {one.entry for one in finding.unused if one.reason in (Reason.UNIT, Reason.UNMAPPED)}:
        for concept, (result, *_) in matches.results_in(entry).items():
            if vocabulary.is_coded_by(concept.codes):
                answer = result.value_codeable_concept
                yield from (
                    _codes(answer, "answer", None, name) if answer else _codes(concept, "unit", result, name)
                )


def _first_result(heading: Heading, matches: Matches) -> Result | None:
    return next(iter(matches.results_in(heading.entries[0]).get(heading.concept, ())), None)


def _is_panel(result: Result) -> bool:
    return isinstance(result, Observation) and bool(result.component) and result.value_quantity is None


def _codes(
    concept: Concept, kind: str, result: Result | None, feature: str | None
) -> Iterator[UnmatchedCode]:
    """A concept's `text` is left out, since a person may have typed it."""
    unit = result.stated_unit if result else ""
    for one in concept.coding:
        if one.code and all(map(_is_plain, (one.system, one.code, unit))):
            display = one.display if _is_plain(one.display) else ""
            yield UnmatchedCode(one.system, one.code, unit, kind, display, feature)


def _is_plain(text: str) -> bool:
    return len(text) <= _LONGEST_TEXT and text.isprintable()
