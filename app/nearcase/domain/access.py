"""Who is calling, and what they may do."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Role(StrEnum):
    SCORER = "scorer"
    STEWARD = "steward"
    ADMIN = "admin"

    def covers(self, needed: "Role") -> bool:
        """A steward may do all that a scorer may. An admin is neither, so reads no patient's data."""
        return self is needed or (self is Role.STEWARD and needed is Role.SCORER)


@dataclass(frozen=True, slots=True)
class Caller:
    # A key's public id, or a token's issuer. The audit trail records it.
    id: str
    role: Role
    site: str | None


@dataclass(frozen=True, slots=True)
class Key:
    caller: Caller
    label: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    def works_at(self, moment: datetime) -> bool:
        return self.revoked_at is None and (self.expires_at is None or moment < self.expires_at)


def digest_of(secret: str) -> str:
    """What is stored in place of a secret. Ours are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
