"""Audit entries that each stand for a look at several patients, and are found by any of them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from nearcase.domain.access import digest_of
from nearcase.store.engine.bulk import BulkInsert, is_among
from nearcase.store.queries.access.audit import AuditRow
from nearcase.store.tables import as_json, audit, shown_lists, shown_patients

_LIST = BulkInsert(shown_patients, ("list_id", "site", "patient_id"))
_INSERT = BulkInsert(audit, (*AuditRow._fields, "shown"))


class Look(NamedTuple):
    entry: AuditRow
    patient_ids: Collection[str]


def store(connection: Connection, look: Look) -> None:
    site = look.entry.site
    digest = digest_of(as_json([site, sorted(look.patient_ids)]))
    shown = connection.scalar(select(shown_lists.c.id).filter_by(digest=digest).limit(1))
    if shown is None:
        shown = connection.scalar(insert(shown_lists).values(digest=digest).returning(shown_lists.c.id))
        _LIST.run(connection, [(shown, site, patient_id) for patient_id in look.patient_ids])
    _INSERT.run(connection, [(*look.entry, shown)])


def forget_digests(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """With the rest of its list, a digest would give away the identifier that was erased from it."""
    theirs = (shown_patients.c.site == site) & is_among(connection, shown_patients.c.patient_id, patient_ids)
    lists = select(shown_patients.c.list_id).where(theirs)
    connection.execute(update(shown_lists).where(shown_lists.c.id.in_(lists)).values(digest=None))
