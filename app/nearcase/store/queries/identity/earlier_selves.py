"""A patient's samples that do not carry the patient's identifier."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from nearcase.domain.cases.chance_matches import Rarity
from nearcase.store.engine.bulk import is_among
from nearcase.store.tables import Scope, samples

# Of other patients with the same values. Erasing a row too many does less harm than leaving one.
MOST_EXPECTED = 0.01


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
    twins: set[int] = set()
    rarities: dict[str, Rarity] = {}
    for model, features in connection.execute(theirs.distinct()).all():
        in_scope = Scope(site, model).of(samples)
        equal = select(samples.c.id).where(
            in_scope, samples.c.patient_id.is_(None), samples.c.features == features
        )
        if not (unnamed := set(connection.scalars(equal)).difference(ids)):
            continue
        if model not in rarities:
            rarities[model] = Rarity(
                connection.scalars(select(samples.c.features).where(in_scope).distinct())
            )
        if rarities[model].singles_out(features, MOST_EXPECTED):
            twins |= unnamed
    return twins
