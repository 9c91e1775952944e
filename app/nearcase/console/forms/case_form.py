"""From the fields of the scoring form to a case."""

from nearcase.console.forms.posted import Fields
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Kind
from nearcase.tabular.cells.numbers import readings

_FEATURE, _UNIT = "features.", "units."


def read_case(fields: Fields, known_patient: str | None, reader: CaseReader) -> Case:
    """A known patient's identifier is kept exactly. Around one that was typed, a space is a slip."""
    typed = {name: text.strip() for name, text in fields.items() if text.strip()}
    # A form from an earlier version of the model may name other features, which the reader then refuses.
    names = [name.removeprefix(_FEATURE) for name in typed if name.startswith(_FEATURE)]
    features = {name: _as_sent(typed, name, reader) for name in names}
    observed_at = "T".join(typed[part] for part in ("date", "time") if part in typed)
    try:
        return reader.case(features, known_patient or typed.get(PATIENT_ID), observed_at or None)
    except InvalidInput as error:
        if "date" in typed:
            raise
        dateless = Problem("a time needs its date.", OBSERVED_AT)
        raise InvalidInput.of(
            *(dateless if one.field == OBSERVED_AT else one for one in error.problems)
        ) from None


def _as_sent(typed: Fields, name: str, reader: CaseReader) -> object:
    text, unit, feature = typed[_FEATURE + name], typed.get(_UNIT + name), reader.spec.by_name.get(name)
    if feature is None or feature.kind is not Kind.NUMBER:
        return text
    # A decimal comma is taken where it can mean nothing else. "1,234" stays text, and is refused.
    meanings = set(readings(text).values())
    number = meanings.pop() if len(meanings) == 1 else text
    return {"value": number, "unit": unit} if unit else number
