"""What clinicians do with a CDS Hooks card."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

# What a card offers, by code. Record systems keep these codes in their own settings, so they never change.
OVERRIDE_REASONS = {
    "already-managed": "Already known and managed",
    "disagree": "I judge the risk differently",
    "wrong-data": "The readings are wrong or out of date",
    "not-applicable": "Does not apply to this patient",
    "not-now": "Not at this visit",
}


class CardOutcome(StrEnum):
    ACCEPTED = "accepted"
    OVERRIDDEN = "overridden"


@dataclass(frozen=True, slots=True)
class Feedback:
    """One response to the card of a score. Another with the same score, outcome and time repeats it."""

    score_id: str
    outcome: CardOutcome
    at: datetime
    # The code of one of OVERRIDE_REASONS, or "system|code" for a record system's own.
    reason: str | None = None
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class ReasonCount:
    reason: str
    count: int


@dataclass(frozen=True, slots=True)
class FeedbackCounts:
    accepted: int = 0
    overridden: int = 0
    # Of the overrides, the most frequent first.
    reasons: tuple[ReasonCount, ...] = ()


def reason_in_words(reason: str | None) -> str:
    """A fixed phrase. Counts name no patient, so they never quote what a record system sent."""
    return OVERRIDE_REASONS.get(reason, "The record system's own reason") if reason else "No reason given"
