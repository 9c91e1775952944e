"""The codes in a record that a site might map, without anything of the patient."""

from collections.abc import Iterator, Mapping

from nearcase.domain.spec import Kind
from nearcase.domain.spec.codes import DIAGNOSES, UnmatchedCode
from nearcase.domain.spec.vocabulary import Vocabulary
from nearcase.fhir.records.matches import Matches
from nearcase.fhir.records.record import Finding, Heading, Reason
from nearcase.fhir.records.resources import Concept, Entry, Observation, Result
from nearcase.fhir.records.results import could_be_of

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
            yield from _unread_values(vocabulary, findings[name])
            yield from _lookalikes(vocabulary, matches)
    reads_conditions = any(one.feature.kind is Kind.FLAG for one in matches.vocabularies.values())
    for heading in (one for one in matches.unread if not one.is_catalogued):
        # A standard code of some other disease is no use to a site, and is the patient's own business.
        is_local = not any(code.system in DIAGNOSES for code in heading.codes)
        if heading.kind == "Observation" or (reads_conditions and is_local):
            yield from _codes(heading.concept, heading.kind, _first_result(heading), None)


def _lookalikes(vocabulary: Vocabulary, matches: Matches) -> Iterator[UnmatchedCode]:
    feature = vocabulary.feature
    for kind in ("Observation", "Condition") if feature.kind is Kind.FLAG else ("Observation",):
        for heading in matches.suspected(vocabulary, kind):
            result = _first_result(heading)
            if result is None or could_be_of(result, vocabulary):
                yield from _codes(heading.concept, kind, result, feature.name)


def _unread_values(vocabulary: Vocabulary, finding: Finding) -> Iterator[UnmatchedCode]:
    """The units and answers that could not be read under a code that could."""
    name = vocabulary.feature.name
    for skipped in (one for one in finding.unused if one.reason in (Reason.UNIT, Reason.UNMAPPED)):
        for result in _results(skipped.entry):
            if vocabulary.is_coded_by(result.code.codes):
                if answer := result.value_codeable_concept:
                    yield from _codes(answer, "answer", None, name)
                else:
                    yield from _codes(result.code, "unit", result, name)


def _first_result(heading: Heading) -> Result | None:
    results = _results(heading.entries[0]) if heading.kind == "Observation" else ()
    return next((one for one in results if one.code == heading.concept), None)


def _results(entry: Entry) -> tuple[Result, ...]:
    observation = entry.read_if_sound(Observation)
    return (observation, *observation.component) if observation else ()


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
