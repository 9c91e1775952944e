"""A patient's samples that do not carry the patient's identifier."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import compress

from sqlalchemy import Connection, delete, select

from nearcase.domain.cases.case import Value
from nearcase.domain.linkage.erasure import singles_out
from nearcase.store.engine.bulk import is_among
from nearcase.store.tables import Scope, samples


def erase(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Deletes the samples that theirs took the place of, and unnamed ones with values that only they have."""
    theirs = select(samples.c.id).where(samples.c.site == site, samples.c.patient_id.in_(patient_ids))
    own = set(connection.scalars(theirs))
    found = _with_origins(connection, own)
    found = _with_origins(connection, found | _unnamed_twins(connection, site, found))
    connection.execute(delete(samples).where(is_among(connection, samples.c.id, found - own)))


def _with_origins(connection: Connection, ids: set[int]) -> set[int]:
    found, newest = set(ids), ids
    while newest:
        origins = select(samples.c.origin).where(is_among(connection, samples.c.id, newest))
        newest = set(connection.scalars(origins.where(samples.c.origin.is_not(None)))) - found
        found |= newest
    return found


def _unnamed_twins(connection: Connection, site: str, ids: Collection[int]) -> set[int]:
    """Twins that nothing links, such as those of a version that was rolled back."""
    theirs = select(samples.c.model, samples.c.features).where(is_among(connection, samples.c.id, ids))
    found: defaultdict[str, list[tuple[Mapping[str, Value], set[int]]]] = defaultdict(list)
    for model, features in connection.execute(theirs.distinct()).all():
        equal = select(samples.c.id).where(
            Scope(site, model).of(samples), samples.c.patient_id.is_(None), samples.c.features == features
        )
        if unnamed := set(connection.scalars(equal)).difference(ids):
            found[model].append((features, unnamed))
    twins: set[int] = set()
    for model, rows in found.items():
        everyone = select(samples.c.features).where(Scope(site, model).of(samples)).distinct()
        sought, equal_ids = zip(*rows, strict=True)
        twins.update(*compress(equal_ids, singles_out(sought, connection.scalars(everyone).all())))
    return twins
