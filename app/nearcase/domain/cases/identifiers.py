"""A patient's identifier is text, kept exactly as it was sent."""

import re

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.limits import Limits
from nearcase.domain.spec import PATIENT_ID

# PostgreSQL can store neither NUL nor half a surrogate pair, and a line break would not survive a URL.
_UNSTORABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def read_patient_id(raw: object, limits: Limits) -> str:
    if not isinstance(raw, str):
        complaint = 'must be text, in quotes, so that "007" and "7" stay two patients.'
    elif len(raw) > limits.identifier_length:
        complaint = f"longer than the limit of {limits.identifier_length} characters."
    elif not raw.strip():
        complaint = "is blank. Leave it out to score without an identifier."
    elif raw in (".", ".."):
        complaint = "cannot be only one or two dots, which no URL can carry."
    elif _UNSTORABLE.search(raw):
        complaint = "holds a control character or broken Unicode. Use printable text."
    else:
        return raw
    raise InvalidInput.of(Problem(complaint, PATIENT_ID))
