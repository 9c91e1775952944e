"""Deleting the replies that were kept for retries, once no retry is to be expected."""

from datetime import datetime

from sqlalchemy import Connection, delete, exists, select

from nearcase.store.tables import replies, reply_patients

# How many one commit deletes. A batch's reply is megabytes, and other commits wait meanwhile.
_AT_ONCE = 500
_BATCHES_AT_ONCE = 2


def has_replies_before(connection: Connection, time: datetime) -> bool:
    return bool(connection.scalar(select(exists().where(replies.c.created_at < time))))


def delete_replies_before(connection: Connection, time: datetime) -> None:
    """Deletes some of the oldest."""
    oldest = select(*replies.c["site", "key_digest", "batch"]).where(replies.c.created_at < time)
    by_site: dict[str, list[str]] = {}
    batches = 0
    for site, key_digest, batch in connection.execute(
        oldest.order_by(replies.c.created_at).limit(_AT_ONCE)
    ).all():
        by_site.setdefault(site, []).append(key_digest)
        if (batches := batches + (batch is not None)) == _BATCHES_AT_ONCE:
            break
    for site, digests in by_site.items():
        for table in (reply_patients, replies):
            connection.execute(delete(table).where(table.c.site == site, table.c.key_digest.in_(digests)))
