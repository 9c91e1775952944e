"""Safe retries: a request that repeats an idempotency key gets the first answer, and stores nothing more."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from nearcase.domain.access import digest_of
from nearcase.domain.errors import Erased, InvalidInput
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Operation, Prepared
from nearcase.store.queries import replies
from nearcase.store.queries.audit import Action
from nearcase.store.queries.replies import KeptReply, Reply

T = TypeVar("T")
MOST_KEY_CHARACTERS = 255


@dataclass(frozen=True)
class IdempotencyKey:
    # Only a digest is kept, because callers build these keys from patients' identifiers.
    digest: str
    request_digest: str

    @classmethod
    def of(cls, key: str, target: str, body: bytes) -> Self:
        if not 0 < len(key) <= MOST_KEY_CHARACTERS:
            raise InvalidInput(f"An Idempotency-Key has 1 to {MOST_KEY_CHARACTERS} characters.")
        return cls(digest_of(key), digest_of(target + hashlib.sha256(body).hexdigest()))


async def answer_once(
    operation: Operation[T], key: IdempotencyKey, render: Callable[[T], Awaitable[Reply]]
) -> Reply:
    """The first reply under this key. A new one is stored by the operation's own transaction."""
    context, site = operation.context, operation.context.site.name

    async def prepare() -> Prepared[Reply]:
        if first := await context.read(replies.find, site, key.digest):
            return _replay(context, key, first)
        work = await operation.prepare()
        reply, records = await render(work.result), work.records
        if not work.is_dry_run:
            shown = {row.patient_id for row in records.audit}.union(work.also_shown)
            kept = KeptReply(site, key.digest, key.request_digest, reply, list(filter(None, shown)))
            records = replace(records, reply=kept)
        return Prepared(reply, records, work.write, work.advances, work.after_commit)

    return await Operation(context, prepare, operation.takes_turns)


def _replay(context: Context, key: IdempotencyKey, first: KeptReply) -> Prepared[Reply]:
    if not first.request_digest:
        raise Erased("This request was answered before, and a patient in it has since been erased.")
    if first.request_digest != key.request_digest:
        raise InvalidInput("This Idempotency-Key was used for another request. Give each request its own.")
    return Prepared(first.reply, context.audit(Action.REPLAY, None, *first.patient_ids))
