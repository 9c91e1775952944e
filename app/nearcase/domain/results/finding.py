"""What a record says of one feature, at the time assessed."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, tzinfo

from nearcase.domain.cases.times import LEEWAY
from nearcase.domain.results.result import Result, SkipReason
from nearcase.domain.spec import Feature


@dataclass(frozen=True)
class AsOf:
    """The time assessed, and the zone of dates that state none."""

    moment: datetime
    zone: tzinfo
    # Whether no time was asked for. A later date is then a clock's fault, and not the future.
    is_now: bool = False
    # Whether a diagnosis without a date holds then. It does now, and in a feed, which is kept current.
    holds_undated: bool = False

    @property
    def latest(self) -> datetime:
        return self.moment + LEEWAY if self.is_now else self.moment


@dataclass(frozen=True)
class Skipped:
    result: Result
    reason: SkipReason
    # For an observation, the latest that it can have been made.
    at: datetime | None = None


@dataclass(frozen=True)
class Finding:
    feature: Feature
    # As a JSON request would give it, not yet converted or checked. None where there is none.
    value: object = None
    source: Result | None = None
    at: datetime | None = None
    skipped: tuple[Skipped, ...] = ()
    # Why there is no value.
    gap: str | None = None
    # What is wrong with the latest reading. The case is then refused: an older one is no stand-in.
    fault: str | None = None
    is_final: bool = True
    # What may be newer than the value, or stand in the place of a gap, and could not be used.
    unused: tuple[Skipped, ...] = ()
    # Whether a search for it fell short, so that the same may be true of what was never seen.
    is_partial: bool = False
    # Whether the reading was taken at a visit, as a diagnosis or a smoking status is not.
    is_of_a_visit: bool = False
    # How a value was come by that no result states, and the further results that it rests on.
    reasoning: str | None = None
    also: tuple[Result, ...] = ()

    @property
    def is_overtaken(self) -> bool:
        return bool(self.unused) or self.is_partial

    @property
    def skipped_by_reason(self) -> dict[SkipReason, list[Result]]:
        """The skipped results worth a mention. Old readings are so only where there is no newer one."""
        grouped = defaultdict(list)
        for one in self.skipped:
            if self.gap or one.reason is not SkipReason.TOO_OLD:
                grouped[one.reason].append(one.result)
        return grouped
