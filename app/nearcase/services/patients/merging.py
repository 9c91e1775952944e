"""Making two identifiers lead to one patient, and undoing that."""

from dataclasses import dataclass, replace
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import Conflict, InvalidInput, NotFound, Problem
from nearcase.domain.reading import read_patient_id
from nearcase.domain.scores.prediction import Notice
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.identity import merges, patients

UNKNOWN = "This site holds nothing about this patient. Identifiers must match exactly."


@dataclass(frozen=True)
class Merge:
    patient_id: str
    into: str


@dataclass(frozen=True)
class Unmerge:
    patient_id: str
    was_merged_into: str
    # How many the identifier has taken back.
    scores: int
    samples: int
    warnings: tuple[Notice, ...]


@use_case(Role.STEWARD)
async def merge(context: Context, patient_id: str, into: str) -> Prepared[Merge]:
    """The two identifiers, which from now on lead to one patient, listed under the second."""
    site = context.site
    kept, filed = site.filed_under(_read_into(context, into)), await _known_as(context, patient_id)
    if into == patient_id:
        raise InvalidInput.of(Problem("names the same identifier. Give the one to keep.", "into"))
    result, records = Merge(patient_id, kept), context.audit(Action.MERGE, None, patient_id, kept)
    if filed == kept:
        return Prepared(result, records)
    if filed != patient_id:
        raise Conflict(
            "This identifier is already merged into another. If that was a mistake, unmerge it first. "
            "If all three are one patient, merge the identifier that was kept."
        )
    write = partial(merges.merge, site=site.name, patient_id=patient_id, joined=into, into=kept)
    return Prepared(result, records, write, advances=True)


@use_case(Role.STEWARD)
async def unmerge(context: Context, patient_id: str) -> Prepared[Unmerge]:
    """What a merged identifier takes back: all that was sent with it, or with one merged into it."""
    kept = await _known_as(context, patient_id)
    if kept == patient_id:
        raise Conflict("This identifier is not merged into another. Name the one that was, not the one kept.")
    parting = await context.read(merges.parting, context.site.name, patient_id, kept)
    scores, samples = await context.read(merges.count_leaving, parting)
    return Prepared(
        Unmerge(patient_id, kept, scores, samples, _untraced(parting.untraced_samples)),
        context.audit(Action.UNMERGE, None, patient_id, kept),
        partial(merges.unmerge, parting=parting),
        advances=True,
    )


def _untraced(count: int) -> tuple[Notice, ...]:
    message = (
        f"Samples that may be this identifier's, but stay with the other: {count:,}. Release 0.1.0 did not "
        "record which identifier they were sent with. Check them in the list of samples."
    )
    return (Notice("untraced_samples", message),) if count else ()


def _read_into(context: Context, into: str) -> str:
    if not into.strip():
        raise InvalidInput.of(Problem("is blank. Give the identifier to keep.", "into"))
    try:
        return read_patient_id(into, context.limits)
    except InvalidInput as error:
        raise InvalidInput.of(*(replace(problem, field="into") for problem in error.problems)) from None


async def _known_as(context: Context, patient_id: str) -> str:
    """The identifier that the patient is filed under. Raises NotFound if the site does not know them."""
    filed = context.patient(patient_id)
    if not await context.read(patients.is_known, context.site.name, context.site.identifiers_of(filed)):
        raise NotFound(UNKNOWN)
    return filed
