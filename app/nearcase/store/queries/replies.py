"""The first answer to each request that carried an idempotency key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from nearcase.store.engine.bulk import BulkInsert, Rows
from nearcase.store.engine.database import Connection
from nearcase.store.tables import replies, reply_patients

INSERT = BulkInsert(
    replies, ("site", "key_digest", "request_digest", "status", "media_type", "body", "created_at")
)
LINK = BulkInsert(reply_patients, ("site", "patient_id", "key_digest"))


class AlreadyAnswered(Exception):
    """Another request with the same key was committed first."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    media_type: str
    # Text, in UTF-8.
    body: bytes


@dataclass(frozen=True, slots=True)
class KeptReply:
    site: str
    key_digest: str
    request_digest: str
    reply: Reply
    # Erasing any of these erases the reply.
    patient_ids: Collection[str]


def rows_of(kept: Sequence[KeptReply]) -> tuple[Rows, Rows]:
    """Rows for INSERT and for LINK, in order of key, so that two servers cannot deadlock."""
    ordered, now = sorted(kept, key=lambda one: (one.site, one.key_digest)), datetime.now(UTC)
    return (
        [
            (
                one.site,
                one.key_digest,
                one.request_digest,
                one.reply.status,
                one.reply.media_type,
                one.reply.body.decode(),
                now,
            )
            for one in ordered
        ],
        [(one.site, patient, one.key_digest) for one in ordered for patient in one.patient_ids],
    )


def find(connection: Connection, site: str, key_digest: str) -> KeptReply | None:
    """The reply kept under this key, if any. An erased one has an empty `request_digest`."""
    row = connection.execute(select(replies).filter_by(site=site, key_digest=key_digest)).one_or_none()
    if row is None:
        return None
    patients = select(reply_patients.c.patient_id).filter_by(site=site, key_digest=key_digest)
    reply = Reply(row.status, row.media_type, row.body.encode())
    return KeptReply(site, key_digest, row.request_digest, reply, connection.scalars(patients).all())
