"""What happened to scored patients."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Row,
    Select,
    bindparam,
    case,
    exists,
    func,
    or_,
    select,
    update,
)

from nearcase.domain.cases.case import Value
from nearcase.domain.outcomes.counting import RecordedOutcome
from nearcase.domain.scores.prediction import UNFAMILIAR
from nearcase.store.engine.bulk import BulkInsert, is_among
from nearcase.store.queries.scoring.scores import score_from_row
from nearcase.store.tables import Scope, as_json, is_published, outcomes, scores, sites

_PAGE, _FEW = 2000, 250
_CHANGE = "changed_in", "facts_version"
_SENT = "outcome", "model_version", "outcome_at", "sent_at"
# A correction keeps the time of the first record: from then on, the outcome was known.
_UPSERT = BulkInsert(
    outcomes,
    ("site", "model", *_CHANGE, "score_id", "recorded_at", *_SENT),
    on_conflict_set=(*_CHANGE, *_SENT),
)
_WITH_SCORES = select(
    scores, *outcomes.c["outcome", "model_version", "outcome_at", "recorded_at", "sent_at"]
).join_from(scores, outcomes)


class Progress(NamedTuple):
    """How far a site's outcomes have changed. An erasure leaves no row by which to tell."""

    round: int
    erasures: int


class Glimpse(NamedTuple):
    """What drift needs of a score."""

    seq: int
    id: str
    patient_id: str | None
    observed_at: datetime
    features: Mapping[str, Value]
    version: str
    memory_version: int
    is_unfamiliar: bool


def progress(connection: Connection, site: str) -> Progress:
    counters = select(sites.c.outcome_round, sites.c.erasures).filter_by(name=site)
    return Progress(*connection.execute(counters).one())


def next_round(connection: Connection, site: str, step: int = 1) -> int:
    """The site's new round. Nobody else changes its outcomes until this transaction ends."""
    raised = update(sites).filter_by(name=site).values(outcome_round=sites.c.outcome_round + step)
    return int(connection.execute(raised.returning(sites.c.outcome_round)).scalar_one())


def changed_since(connection: Connection, scope: Scope, earlier: int) -> set[str]:
    """The patient of each outcome that changed after that round or, where it names none, its score."""
    named = select(func.coalesce(scores.c.patient_id, scores.c.id)).join_from(outcomes, scores)
    return set(connection.scalars(named.where(_changed(scope, earlier))))


def record(
    connection: Connection,
    scope: Scope,
    this_round: int,
    recorded: Sequence[RecordedOutcome],
    facts: Sequence[bytes],
    terms: str,
) -> None:
    """Stores the outcomes, each with its facts unless its score has been retracted or refiled meanwhile."""
    place = scope.site, scope.model, this_round, None
    rows = [
        (
            *place,
            one.score.id,
            one.recorded_at,
            as_json(one.outcome),
            one.model_version,
            one.outcome_at,
            one.sent_at,
        )
        for one in recorded
    ]
    _UPSERT.run(connection, rows)
    theirs = is_among(connection, scores.c.seq, [one.seq for one in recorded])
    states = set(
        map(tuple, connection.execute(select(*scores.c["id", "patient_id", "retracted_at"]).where(theirs)))
    )
    holds = [(one.score.id, one.patient_id, one.score.retracted_at) in states for one in recorded]
    score_ids = [one.score.id for one in compress(recorded, holds)]
    keep_facts(connection, scope.site, this_round, score_ids, list(compress(facts, holds)), terms)


def keep_facts(
    connection: Connection,
    site: str,
    as_of: int,
    score_ids: Sequence[str],
    facts: Sequence[bytes],
    terms: str,
) -> None:
    """Stores the facts of those outcomes that have not changed since the round `as_of`."""
    next_round(connection, site, step=0)
    unchanged = update(outcomes).where(outcomes.c.score_id == bindparam("id"), outcomes.c.changed_in <= as_of)
    rows = [{"id": score_id, "packed": one} for score_id, one in zip(score_ids, facts, strict=True)]
    if rows:
        connection.execute(unchanged.values(facts=bindparam("packed"), facts_version=terms), rows)


def outdate(connection: Connection, site: str, score_ids: Collection[str]) -> None:
    """Has servers read these scores' outcomes again. Whatever retracts or refiles a score calls it."""
    cleared = {"changed_in": next_round(connection, site), "facts": None, "facts_version": None}
    connection.execute(
        update(outcomes).where(is_among(connection, outcomes.c.score_id, score_ids)).values(cleared)
    )


def facts_since(connection: Connection, scope: Scope, earlier: int, terms: str) -> tuple[bytearray, bool]:
    """The facts of the outcomes that changed after that round, end to end, and whether any lack them."""
    joined, any_lack = bytearray(), False
    # Rows that are let go a few at a time cost the garbage collector nothing.
    for page in connection.scalars(select(_facts_in(terms)).where(_changed(scope, earlier))).partitions(_FEW):
        joined += b"".join(filter(None, page))
        any_lack |= not all(page)
    return joined, any_lack


def lacking_facts(
    connection: Connection, scope: Scope, earlier: int, terms: str
) -> Iterator[list[RecordedOutcome]]:
    """The outcomes that changed after that round and lack their facts, a page at a time."""
    lacking = _WITH_SCORES.where(_changed(scope, earlier), outcomes.c.facts_version.is_distinct_from(terms))
    for page in connection.execute(lacking.execution_options(yield_per=_PAGE)).partitions():
        yield list(map(_from_row, page))


def newest_scores(connection: Connection, scope: Scope, count: int) -> list[Glimpse]:
    """The latest unretracted ones, with or without an outcome."""
    listed = select(*scores.c["seq", "id", "patient_id", "observed_at", "receipt"]).where(
        scope.of(scores), scores.c.retracted_at.is_(None), is_published(scores)
    )
    return [
        Glimpse(
            seq,
            score_id,
            patient_id,
            observed_at,
            receipt["features"],
            receipt["version"],
            receipt["memory_version"],
            any(notice["code"] == UNFAMILIAR for notice in receipt["warnings"]),
        )
        for seq, score_id, patient_id, observed_at, receipt in connection.execute(
            listed.order_by(scores.c.seq.desc()).limit(count)
        )
    ]


def by_seq(connection: Connection, seqs: Collection[int]) -> list[RecordedOutcome]:
    return list(_recorded(connection, _WITH_SCORES.where(is_among(connection, scores.c.seq, seqs))))


def of_patients(connection: Connection, scope: Scope, patient_ids: Collection[str]) -> list[RecordedOutcome]:
    chosen = is_among(connection, scores.c.patient_id, patient_ids)
    return list(_recorded(connection, _WITH_SCORES.where(scope.of(scores), chosen)))


def page_of_visits(connection: Connection, scope: Scope, after: int, size: int) -> dict[int, RecordedOutcome]:
    """The outcomes that `one_for_each_visit` keeps, by their scores' order of arrival."""
    return {row.seq: _from_row(row) for row in connection.execute(_page(_WITH_SCORES, scope, after, size))}


def page_of_facts(
    connection: Connection, scope: Scope, after: int, size: int, terms: str
) -> dict[int, bytes | None]:
    """The facts of the same outcomes, or None where one lacks them."""
    listed = select(scores.c.seq, _facts_in(terms)).join_from(scores, outcomes)
    return dict(connection.execute(_page(listed, scope, after, size)).all())


def count_of_visits(connection: Connection, scope: Scope) -> int:
    counted = select(func.count()).join_from(scores, outcomes).where(_is_a_visits_outcome(scope))
    return int(connection.execute(counted).scalar_one())


def of_score(connection: Connection, score_id: str) -> RecordedOutcome | None:
    row = connection.execute(_WITH_SCORES.where(scores.c.id == score_id)).one_or_none()
    return None if row is None else _from_row(row)


def _facts_in(terms: str) -> ColumnElement[bytes | None]:
    return case((outcomes.c.facts_version == terms, outcomes.c.facts))


def _changed(scope: Scope, earlier: int) -> ColumnElement[bool]:
    return scope.of(outcomes) & (outcomes.c.changed_in > earlier)


def _page(listed: Select[*tuple[Any, ...]], scope: Scope, after: int, size: int) -> Select[*tuple[Any, ...]]:
    return listed.where(_is_a_visits_outcome(scope), scores.c.seq > after).order_by(scores.c.seq).limit(size)


def _is_a_visits_outcome(scope: Scope) -> ColumnElement[bool]:
    later, its_outcome = scores.alias(), outcomes.alias()
    same_visit = (later.c[name] == scores.c[name] for name in ("site", "patient_id", "model", "observed_at"))
    is_replaced = exists().where(
        *same_visit,
        later.c.seq > scores.c.seq,
        its_outcome.c.score_id == later.c.id,
        _stands(later, its_outcome),
    )
    return scope.of(scores) & _stands(scores, outcomes) & ~is_replaced


def _stands(score: FromClause, outcome: FromClause) -> ColumnElement[bool]:
    at = outcome.c.outcome_at
    return score.c.retracted_at.is_(None) & or_(at.is_(None), at >= score.c.observed_at)


def _recorded(connection: Connection, query: Select[Any]) -> Iterator[RecordedOutcome]:
    yield from map(_from_row, connection.execute(query))


def _from_row(row: Row[Any]) -> RecordedOutcome:
    return RecordedOutcome(
        score_from_row(row),
        row.patient_id,
        row.outcome,
        row.model_version,
        row.outcome_at,
        row.recorded_at,
        row.sent_at or row.recorded_at,
        row.seq,
    )
