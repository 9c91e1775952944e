"""The FHIR searches that fetch all that can be read for a model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

from nearcase.domain.spec import LOINC, SNOMED, Code, Feature, Kind, Spec
from nearcase.domain.spec.site_terms import STANDARD_TERMS, SiteTerms

# More than one, because the newest may be cancelled or have no value.
_READINGS_ASKED_FOR = 20
# A search by `code` does not look into components, and few servers offer `combo-code`.
_PRESSURES = {Code(LOINC, "8480-6"), Code(LOINC, "8462-4")}
_PRESSURE_PANELS = (Code(LOINC, "85354-9"), Code(LOINC, "55284-4"))


@dataclass(frozen=True)
class Search:
    key: str
    resource: str
    # All but the patient, ready for a URL.
    parameters: str
    # The feature that is not retrieved if this search fails. None for a search that only adds to others.
    feature: Feature | None

    def query(self, patient: str) -> str:
        return f"{self.resource}?patient={patient}&{self.parameters}"


def searches_for(spec: Spec, terms: SiteTerms = STANDARD_TERMS) -> list[Search]:
    """`terms` are those of the spec's model. They change no key, but for a feature that only they code."""
    return [search for feature in spec.features for search in _searches(feature, terms)]


def _searches(feature: Feature, terms: SiteTerms) -> Iterator[Search]:
    is_flag = feature.kind is Kind.FLAG
    codes = [*feature.codes, *(own.code for own in terms.codes_of(feature) if own.answer is None)]
    if diagnosed := [code for code in codes if is_flag and code.system != LOINC]:
        yield Search(f"conditions-{feature.name}", "Condition", f"code={_tokens(diagnosed)}", feature)
    if observed := [code for code in codes if not (is_flag and code.system == SNOMED)]:
        tokens = _tokens([*observed, *(_PRESSURE_PANELS if _PRESSURES.intersection(observed) else ())])
        newest = f"code={tokens}&_sort=-date&_count={_READINGS_ASKED_FOR}"
        yield Search(f"observations-{feature.name}", "Observation", newest, feature)


def _tokens(codes: Iterable[Code]) -> str:
    return ",".join(f"{_escaped(code.system)}|{_escaped(code.code)}" for code in codes)


def _escaped(text: str) -> str:
    """The text, escaped for FHIR's search syntax and then for a URL."""
    return quote(re.sub(r"[\\,|$]", r"\\\g<0>", text), safe=":/")
