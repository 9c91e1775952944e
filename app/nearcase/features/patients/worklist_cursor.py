"""A place in the worklist, as text that a caller hands back."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

import orjson
from pydantic import FiniteFloat, TypeAdapter

from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import Limits
from nearcase.domain.reading import read_patient_id
from nearcase.features.patients.queries.ranking import Cursor, Listing, Ranking
from nearcase.runtime.paging import bad_cursor

_FIELDS = TypeAdapter(tuple[Ranking, bool, int, FiniteFloat, str])


def written_cursor(cursor: Cursor, listing: Listing) -> str:
    return (
        urlsafe_b64encode(orjson.dumps((listing.ranking, listing.lowest_first, *cursor))).decode().rstrip("=")
    )


def read_cursor(text: str, listing: Listing, limits: Limits) -> Cursor:
    """The place that the text stands for. Raises InvalidInput unless it is from a list in this order."""
    try:
        ranking, lowest_first, began, place, patient_id = _FIELDS.validate_json(
            urlsafe_b64decode(f"{text}==")
        )
        read_patient_id(patient_id, limits)
    except (ValueError, InvalidInput):
        raise bad_cursor() from None
    if (ranking, lowest_first) != (listing.ranking, listing.lowest_first):
        raise bad_cursor()
    return Cursor(began, place, patient_id)
