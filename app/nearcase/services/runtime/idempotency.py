"""Safe retries: a request that repeats an idempotency key gets the first answer, and stores nothing more."""

import hashlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Self, TypeVar

from nearcase.domain.access import Role, digest_of
from nearcase.domain.errors import Erased, InvalidInput
from nearcase.services.runtime.context import Call, use_case
from nearcase.store.queries import replies
from nearcase.store.queries.audit import Action
from nearcase.store.queries.replies import AlreadyAnswered, KeptReply, Reply

__all__ = ["Attempt", "Reply", "answer_once"]

T = TypeVar("T")
MOST_KEY_CHARACTERS = 255


@dataclass(frozen=True)
class Attempt:
    # Only a digest is kept, because callers build these keys from patients' identifiers.
    key_digest: str
    request_digest: str

    @classmethod
    def of(cls, key: str, target: str, body: bytes) -> Self:
        if not 0 < len(key) <= MOST_KEY_CHARACTERS:
            raise InvalidInput(f"An Idempotency-Key has 1 to {MOST_KEY_CHARACTERS} characters.")
        return cls(digest_of(key), digest_of(target + hashlib.sha256(body).hexdigest()))


async def answer_once(
    call: Call, attempt: Attempt, work: Callable[[], Awaitable[T]], render: Callable[[T], Reply]
) -> Reply:
    """The reply is stored by the same transaction as the work, so the two cannot part."""
    if first := await _first_reply(call, attempt):
        return first
    kept: list[Reply] = []

    def keep(result: T, patient_ids: Collection[str]) -> KeptReply:
        kept[:] = [render(result)]
        return KeptReply(call.site.name, attempt.key_digest, attempt.request_digest, kept[0], patient_ids)

    call.keep_reply = keep
    try:
        result = await work()
    except AlreadyAnswered:
        return await answer_once(call, attempt, work, render)
    return kept[0] if kept else render(result)


@use_case(Role.SCORER)
async def _first_reply(call: Call, attempt: Attempt) -> Reply | None:
    kept = await call.runtime.read(
        lambda connection: replies.find(connection, call.site.name, attempt.key_digest)
    )
    if kept is None:
        return None
    if not kept.request_digest:
        raise Erased("This request was answered before, and a patient in it has since been erased.")
    if kept.request_digest != attempt.request_digest:
        raise InvalidInput("This Idempotency-Key was used for another request. Give each request its own.")
    await call.audit(Action.REPLAY, subjects=[(patient_id, None) for patient_id in kept.patient_ids])
    return kept.reply
