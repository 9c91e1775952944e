"""Who read or changed what."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, select

from nearcase.store.engine.bulk import BulkInsert, as_lists
from nearcase.store.tables import audit, is_published, people, shown_patients, sites


class Action(StrEnum):
    SCORE = "score"
    REPLAY = "replay"
    READ_RECEIPT = "read_receipt"
    READ_HISTORY = "read_history"
    READ_TREND = "read_trend"
    READ_WORKLIST = "read_worklist"
    READ_MEMORY = "read_memory"
    READ_SAMPLES = "read_samples"
    READ_QUALITY = "read_quality"
    READ_RESULTS = "read_results"
    READ_DUE_OUTCOMES = "read_due_outcomes"
    READ_HOLDINGS = "read_holdings"
    TRY_TIERS = "try_tiers"
    EXPORT = "export"
    READ_AUDIT = "read_audit"
    RETRACT = "retract"
    TRY_SAMPLES = "try_samples"
    ADD_SAMPLES = "add_samples"
    REMOVE_SAMPLE = "remove_sample"
    ROLL_BACK = "roll_back"
    SET_TIERS = "set_tiers"
    RECORD_OUTCOME = "record_outcome"
    MERGE = "merge"
    UNMERGE = "unmerge"
    ERASE = "erase"
    SIGN_IN = "sign_in"
    CARD_FEEDBACK = "card_feedback"
    READ_FEEDBACK = "read_feedback"
    READ_CODES = "read_codes"
    MAP_GROUP = "map_group"
    UNMAP_GROUP = "unmap_group"
    ADD_KEY = "add_key"
    REVOKE_KEY = "revoke_key"
    ADD_ISSUER = "add_issuer"
    REMOVE_ISSUER = "remove_issuer"
    ACTIVATE_MODEL = "activate_model"
    UPDATE_CARD = "update_card"
    COMPARE_MODELS = "compare_models"
    CONFIGURE_SITE = "configure_site"

    @property
    def is_look(self) -> bool:
        """Whether it only shows what is stored."""
        return self.startswith("read_") or self is Action.REPLAY


class AuditRow(NamedTuple):
    site: str
    at: datetime
    key_id: str
    action: Action
    model: str | None
    patient_id: str | None
    detail: str | None


INSERT = BulkInsert(audit, AuditRow._fields)


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    at: datetime
    key_id: str
    action: Action
    model: str | None
    patient_id: str | None
    # The score's id, or the version or key concerned.
    detail: str | None
    # The name of whoever `key_id` stands for, if that is a person.
    person: str | None = None
    # Whom a look at several patients showed.
    patient_ids: Sequence[str] = ()


def by_operator(
    connection: Connection, site: str, action: Action, detail: str, model: str | None = None
) -> None:
    """Records what was done from the command line, where there is no key."""
    INSERT.run(connection, [AuditRow(site, datetime.now(UTC), "operator", action, model, None, detail)])


def at_every_site(connection: Connection, action: Action, detail: str, model: str) -> None:
    """Records what an operator did to a model, which all sites share."""
    now, names = datetime.now(UTC), connection.scalars(select(sites.c.name))
    INSERT.run(connection, [AuditRow(site, now, "operator", action, model, None, detail) for site in names])


def page(
    connection: Connection, site: str, patient_ids: list[str] | None, before: int | None, size: int
) -> list[AuditEntry]:
    """Up to `size` entries from before the one numbered `before`, newest first."""
    person = select(people.c.name).where(people.c.id == audit.c.key_id).scalar_subquery().label("person")
    listed = select(audit, person).where(audit.c.site == site, is_published(audit))
    listed = listed.order_by(audit.c.seq.desc())
    if before is not None:
        listed = listed.where(audit.c.seq < before)
    parts: list[tuple[Select[*tuple[Any, ...]], str | None]] = [(listed, None)]
    if patient_ids is not None:
        parts = [(part, one) for one in patient_ids for part in _naming(listed, site, one)]
    found = {
        row.seq: (row, asked or row.patient_id)
        for part, asked in parts
        for row in connection.execute(part.limit(size))
    }
    rows = [found[seq] for seq in sorted(found, reverse=True)[:size]]
    shown = _lists(connection, {row.shown for row, _ in rows if row.shown})
    return [
        AuditEntry(
            row.seq,
            row.at,
            row.key_id,
            Action(row.action),
            row.model,
            named,
            row.detail,
            row.person,
            shown.get(row.shown, ()),
        )
        for row, named in rows
    ]


def _naming(listed: Select[*tuple[Any, ...]], site: str, patient_id: str) -> list[Select[*tuple[Any, ...]]]:
    """One identifier's own entries, and its looks. Apart, each uses its index whatever the planner knows."""
    lists = select(shown_patients.c.list_id).filter_by(site=site, patient_id=patient_id)
    looks = audit.alias()
    shown_in = select(looks.c.seq).where(looks.c.shown.is_not(None), looks.c.shown.in_(lists))
    return [listed.where(audit.c.patient_id == patient_id), listed.where(audit.c.seq.in_(shown_in))]


def _lists(connection: Connection, list_ids: Collection[int]) -> dict[int, list[str]]:
    members = select(*shown_patients.c["list_id", "patient_id"]).where(shown_patients.c.list_id.in_(list_ids))
    shown: dict[int, list[str]] = {}
    for list_id, patient_id in sorted(as_lists(connection, members)):
        shown.setdefault(list_id, []).append(patient_id)
    return shown
