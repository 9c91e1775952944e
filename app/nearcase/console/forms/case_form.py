"""From the fields of the scoring form to a case."""

from nearcase.console.forms.posted import Fields
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Kind, Spec
from nearcase.services.scoring.single import SentCase
from nearcase.tabular.cells.numbers import readings

_FEATURE, _UNIT = "features.", "units."


def sent_case(fields: Fields, known_patient: str | None, spec: Spec) -> SentCase:
    """The form's case. What was typed loses its outer spaces; a known patient's identifier is exact."""
    typed = {name: text.strip() for name, text in fields.items() if text.strip()}
    # A form from an earlier version of the model may name other features, which the reader then refuses.
    names = [name.removeprefix(_FEATURE) for name in typed if name.startswith(_FEATURE)]
    features = {name: _as_sent(typed, name, spec) for name in names}
    observed_at = "T".join(typed[part] for part in ("date", "time") if part in typed)
    return SentCase(features, known_patient or typed.get(PATIENT_ID), observed_at or None)


def problems_in(error: InvalidInput, fields: Fields) -> list[Problem]:
    """The refusal's problems, in the terms of the form, where a date and a time are two fields."""
    dateless = None if fields.get("date", "").strip() else Problem("a time needs its date.", OBSERVED_AT)
    problems = [dateless if dateless and one.field == OBSERVED_AT else one for one in error.problems]
    return problems or [Problem(error.message)]


def _as_sent(typed: Fields, name: str, spec: Spec) -> object:
    text, unit, feature = typed[_FEATURE + name], typed.get(_UNIT + name), spec.by_name.get(name)
    if feature is None or feature.kind is not Kind.NUMBER:
        return text
    # A decimal comma is taken where it can mean nothing else. "1,234" stays text, and is refused.
    meanings = set(readings(text).values())
    number = meanings.pop() if len(meanings) == 1 else text
    return {"value": number, "unit": unit} if unit else number
