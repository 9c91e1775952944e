"""A site's outcomes as one array, with all that quality needs of their scores.

Each outcome's record is stored beside it, so no receipt is read. A server keeps the array, and reads only the
records that have changed. One that is missing, or in another version's terms, is made again and stored.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from math import nan
from zlib import crc32

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.cohort import encode
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.counting import FACTS, Facts, RecordedOutcome, facts_of, in_order
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Outcome
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.services.models.library import Ledger, Library
from nearcase.store.queries.labels import outcomes
from nearcase.store.tables import Scope

_PAGE = 2000


def ledger_of(library: Library, scope: Scope, bundle: Bundle) -> Ledger:
    return library.ledgers.renewed(scope, partial(_read, library, scope, bundle))


def _read(library: Library, scope: Scope, bundle: Bundle, kept: Ledger | None) -> Ledger:
    terms, layout, made = terms_of(bundle), _layout(bundle), []
    with library.database.reading() as connection:
        progress = outcomes.progress(connection, scope.site)
        if kept is None or kept.terms != terms or kept.progress.erasures != progress.erasures:
            kept = Ledger(np.empty(0, layout), terms, outcomes.Progress(-1, progress.erasures))
        if kept.progress.round >= progress.round:
            return kept
        changed, any_lack = outcomes.facts_since(connection, scope, kept.progress.round, terms)
        if any_lack:
            for page in outcomes.lacking_facts(connection, scope, kept.progress.round, terms):
                made.append(([one.score.id for one in page], records_of(library, bundle, page)))
    for score_ids, records in made:
        with library.database.writing() as connection:
            outcomes.keep_facts(connection, scope.site, progress.round, score_ids, packed(records), terms)
        changed += records.tobytes()
    return Ledger(with_changes(kept.facts, np.frombuffer(changed, layout)), terms, progress)


def pages_of(library: Library, scope: Scope, bundle: Bundle) -> Iterator[Facts]:
    """The record of each visit's outcome, in no order, for a reader who is not to hold them all."""
    after, terms, layout = 0, terms_of(bundle), _layout(bundle)
    while True:
        with library.database.reading() as connection:
            page = outcomes.page_of_facts(connection, scope, after, _PAGE, terms)
            lacking = outcomes.by_seq(connection, [seq for seq, facts in page.items() if facts is None])
        yield np.frombuffer(b"".join(filter(None, page.values())), layout)
        if lacking:
            yield records_of(library, bundle, lacking)
        if len(page) < _PAGE:
            return
        after = max(page)


def with_changes(facts: Facts, changed: Facts) -> Facts:
    """The facts in order, with these added or in the place of those of the same scores."""
    if len(facts):
        # numpy joins plain bytes many times faster than records.
        plain = np.dtype((np.void, facts.itemsize))
        staying = facts.view(plain)[~np.isin(facts["seq"], changed["seq"])]
        changed = np.concatenate([staying, changed.view(plain)]).view(facts.dtype)
    return changed.take(in_order(changed))


def terms_of(bundle: Bundle) -> str:
    """Names what a stored record must have been made for: this version, and this release's layout."""
    return f"{bundle.version} {crc32(str(_layout(bundle).descr).encode()):x}"


def packed(records: Facts) -> list[bytes]:
    return list(records.view(np.dtype((np.void, records.itemsize))).tolist())


def records_of(library: Library, bundle: Bundle, recorded: Sequence[RecordedOutcome]) -> Facts:
    """A record for each, in the bundle's terms and in the order given."""
    outcome, task = bundle.spec.outcome, bundle.model.task
    evaluator, scores = evaluator_for(outcome), [one.score for one in recorded]
    unjudged = [nan] * evaluator.receipt_width

    @cache
    def is_comparable(version: str) -> bool:
        return _predict_alike(library.spec(bundle.name, version).outcome, outcome)

    def forecast_of(score: Score) -> Sequence[float]:
        return (is_comparable(score.model.version) and evaluator.encode_receipt(score.prediction)) or unjudged

    values = [_outcome(library, bundle, one) for one in recorded]
    records = np.zeros(len(recorded), _layout(bundle))
    records[list(FACTS.names or ())] = facts_of(recorded, values, outcome.classes, task.timing)
    records["is_unfamiliar"] = [score.prediction.is_unfamiliar for score in scores]
    records["memory_version"] = [score.model.memory_version for score in scores]
    records["is_of_this_version"] = [score.model.version == bundle.version for score in scores]
    records["forecast"] = np.reshape([forecast_of(score) for score in scores], (-1, len(unjudged)))
    features = [library.features_of(score.case.features, score.model.version, bundle) for score in scores]
    records["row"] = encode(bundle.spec, features)
    records["is_readable"] = [
        bool(read or library.features_of(score.case.features, score.model.version, bundle, allow_sparse=True))
        for score, read in zip(scores, features, strict=True)
    ]
    return records


def _layout(bundle: Bundle) -> np.dtype[np.void]:
    width = evaluator_for(bundle.spec.outcome).receipt_width
    fields = [
        *((name, FACTS[name]) for name in FACTS.names or ()),
        # The rest is the score's.
        ("is_unfamiliar", "?"),
        ("is_of_this_version", "?"),
        # Whether it could be a sample, which may have more gaps than a score.
        ("is_readable", "?"),
        ("memory_version", "<i4"),
        # NaN where an earlier version predicted something else.
        ("forecast", "<f8", (width,)),
        ("row", "<f8", (len(bundle.spec.features),)),
    ]
    return np.dtype(fields, align=True)


def _outcome(library: Library, bundle: Bundle, one: RecordedOutcome) -> Value:
    """NaN for an outcome that today's model does not predict, which says nothing of it."""
    try:
        return library.outcome_of(one.outcome, one.model_version, bundle)
    except InvalidInput:
        return nan


def _predict_alike(then: Outcome, now: Outcome) -> bool:
    """Whether an earlier version's scores are in today's terms. What is left unsaid agrees."""
    spans = {horizon.days for each in (then, now) if (horizon := Horizon.parse(each.horizon))}
    return then.task == now.task and len(spans) < 2 and len({then.unit, now.unit} - {None}) < 2
