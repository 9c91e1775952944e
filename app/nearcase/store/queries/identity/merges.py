"""Filing several identifiers' scores and samples under one, and giving them back."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, literal, select, update

from nearcase.store import tables as t
from nearcase.store.engine.bulk import is_among
from nearcase.store.queries.identity import patients
from nearcase.store.queries.labels import outcomes
from nearcase.store.queries.ranking import summaries
from nearcase.store.tables import Scope

_SCORE_ID = re.compile("[0-9a-f]{32}")


def merge(connection: Connection, site: str, patient_id: str, joined: str, into: str) -> None:
    """Files a patient under `into`, which is the kept identifier of `joined`."""
    scored_by = patients.models_in(connection, t.scores, site, [patient_id])
    patients.outdate_memories(connection, site, [patient_id])
    theirs = {"site": site, "patient_id": patient_id}
    sent_as = func.coalesce(t.samples.c.sent_as, patient_id)
    connection.execute(update(t.samples).filter_by(**theirs).values(patient_id=into, sent_as=sent_as))
    outcomes.outdate(connection, site, connection.scalars(select(t.scores.c.id).filter_by(**theirs)).all())
    for table in (t.scores, t.pending_summaries):
        connection.execute(update(table).filter_by(**theirs).values(patient_id=into))
    for model in scored_by:
        summaries.remove(connection, Scope(site, model), patient_id)
        summaries.queue(connection, Scope(site, model), into)
    connection.execute(update(t.merged_patients).filter_by(site=site, into=patient_id).values(into=into))
    connection.execute(insert(t.merged_patients).values(**theirs, into=into, joined=joined))


@dataclass(frozen=True)
class Parting:
    """A merged identifier that leaves the kept one."""

    site: str
    patient_id: str
    kept: str
    # It, with the identifiers that were merged into it; and all the others.
    leaving: Collection[str]
    staying: Collection[str]
    untraced_samples: int


def parting(connection: Connection, site: str, patient_id: str, kept: str) -> Parting:
    listed = select(t.merged_patients).filter_by(site=site, into=kept)
    merged = {row.patient_id: row for row in connection.execute(listed)}
    leaving = {patient_id}
    while more := {one for one, row in merged.items() if row.joined in leaving} - leaving:
        leaving |= more
    # Another server may just have undone it, which the commit will notice.
    untraced = merged[patient_id].untraced_samples if patient_id in merged else 0
    return Parting(site, patient_id, kept, leaving, {kept, *merged} - leaving, untraced)


def count_leaving(connection: Connection, parting: Parting) -> tuple[int, int]:
    """How many scores, and how many samples, the identifier takes back."""
    score_ids = _leaving_scores(connection, parting, t.is_published(t.scores))
    samples = select(func.count()).where(_leaving_samples(connection, parting, score_ids))
    return len(score_ids), connection.execute(samples).scalar_one()


def unmerge(connection: Connection, parting: Parting) -> None:
    site, patient_id, score_ids = parting.site, parting.patient_id, _leaving_scores(connection, parting)
    for table, theirs in (
        (t.scores, is_among(connection, t.scores.c.id, score_ids)),
        (t.samples, _leaving_samples(connection, parting, score_ids)),
        # So that erasing either patient reaches exactly the entries of their own scores.
        (
            t.audit,
            patients.naming(t.audit, site, parting.staying)
            & is_among(connection, t.audit.c.detail, score_ids),
        ),
    ):
        connection.execute(update(table).where(theirs).values(patient_id=patient_id))
    outcomes.outdate(connection, site, score_ids)
    _link_replies(connection, parting, score_ids)
    _unlink_samples(connection, site, patient_id, parting.kept)
    patients.outdate_memories(connection, site, [patient_id])
    for model in patients.models_in(connection, t.scores, site, [patient_id]):
        for one in (patient_id, parting.kept):
            summaries.queue(connection, Scope(site, model), one)
    # A batch under way has the kept identifier in its part of the queue, and now needs both.
    queued = t.pending_summaries.c
    staged = select(queued.site, queued.model, literal(patient_id), queued.batch).where(
        queued.site == site, queued.patient_id == parting.kept, queued.batch.is_not(None)
    )
    connection.execute(
        insert(t.pending_summaries).from_select(("site", "model", "patient_id", "batch"), staged)
    )
    connection.execute(delete(t.merged_patients).filter_by(site=site, patient_id=patient_id))
    followers = patients.naming(t.merged_patients, site, parting.leaving)
    connection.execute(update(t.merged_patients).where(followers).values(into=patient_id))


def _leaving_scores(connection: Connection, parting: Parting, *conditions: ColumnElement[bool]) -> set[str]:
    filed = select(*t.scores.c["id", "receipt"]).filter_by(site=parting.site, patient_id=parting.kept)
    found = connection.execute(filed.where(*conditions))
    return {row.id for row in found if row.receipt["patient_id"] in parting.leaving}


def _leaving_samples(connection: Connection, parting: Parting, score_ids: set[str]) -> ColumnElement[bool]:
    samples = t.samples.c
    was_uploaded = samples.score_id.is_(None) & samples.sent_as.in_(parting.leaving)
    is_theirs = was_uploaded | is_among(connection, samples.score_id, score_ids)
    return patients.naming(t.samples, parting.site, [parting.kept]) & is_theirs


def _unlink_samples(connection: Connection, site: str, one: str, other: str) -> None:
    """Makes a sample that replaced the other patient's stand alone, so that an erasure takes only its own."""
    earlier = t.samples.alias()
    for patient_id, stranger in ((one, other), (other, one)):
        replaced = select(earlier.c.id).filter_by(site=site, patient_id=stranger)
        theirs = update(t.samples).filter_by(site=site, patient_id=patient_id)
        connection.execute(theirs.where(t.samples.c.origin.in_(replaced)).values(origin=None))


def _link_replies(connection: Connection, parting: Parting, score_ids: set[str]) -> None:
    """Lets an erasure find the replies to single scores, which are linked to whom they were filed under."""
    links, others = t.reply_patients, t.reply_patients.alias()
    names_another = exists().where(
        others.c.site == links.c.site,
        others.c.key_digest == links.c.key_digest,
        others.c.patient_id.not_in(parting.staying),
    )
    linked = select(links.c.key_digest).where(patients.naming(links, parting.site, parting.staying))
    replies = select(*t.replies.c["key_digest", "body"]).filter_by(site=parting.site)
    for reply in connection.execute(
        replies.where(t.replies.c.key_digest.in_(linked.where(~names_another)))
    ).all():
        if not score_ids.isdisjoint(_SCORE_ID.findall(reply.body)):
            link = {"site": parting.site, "key_digest": reply.key_digest, "patient_id": parting.patient_id}
            connection.execute(insert(links).values(link))
