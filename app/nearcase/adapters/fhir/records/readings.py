"""Finding a feature's latest usable Observation, and whatever newer one could not be used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import isclose

from nearcase.adapters.fhir.records.dates import Dating, dating_of
from nearcase.adapters.fhir.records.matches import Matches
from nearcase.adapters.fhir.records.record import AsOf, Finding, Reason, Record, Skipped
from nearcase.adapters.fhir.records.resources import Categorised, Entry, Observation, Result
from nearcase.adapters.fhir.records.results import UnfitUnit, could_be_of, flaw_of, says_unknown, value_of
from nearcase.domain.cases.bounds import Bound
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.values import value_reader
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Feature, Kind
from nearcase.domain.spec.lookback import DEFAULT_LOOKBACK
from nearcase.domain.spec.vocabulary import Vocabulary
from nearcase.domain.wording import sentence

# Of two readings at one time, the one further along counts.
_STAGES = {"registered": 0, "unknown": 0, "preliminary": 0, "final": 1, "amended": 2, "corrected": 2}
_WITHDRAWN = {"cancelled": Reason.CANCELLED, "entered-in-error": Reason.IN_ERROR}
# For these there is no result of this patient's to miss.
_NO_RESULT = {*_WITHDRAWN.values(), Reason.OTHER_SUBJECT, Reason.NO_ANSWER, Reason.TOO_OLD}
_NEVER_MEASURED = {"not-performed", "not-asked", "asked-unknown", "asked-declined", "not-applicable"}
# A laboratory that reports one result in two units rounds each, which parts them by up to this share.
_ROUNDING = 0.02
_BEFORE_ALL = datetime.min.replace(tzinfo=UTC), 0


@dataclass(frozen=True)
class _Reading:
    entry: Entry
    result: Result
    dating: Dating
    stage: int
    flaw: Reason | None
    # Whether the flaw keeps a real result from the score.
    is_loss: bool

    @property
    def rank(self) -> tuple[datetime, int]:
        return self.dating.last, self.stage


def find_reading(vocabulary: Vocabulary, matches: Matches, as_of: AsOf) -> Finding:
    feature, record = vocabulary.feature, matches.record
    entries = dict.fromkeys(
        entry for one in matches.coded(vocabulary, "Observation") for entry in one.entries
    )
    readings = [one for entry in entries for one in _coded(entry, vocabulary, record, as_of)]
    usable = [one for one in readings if one.flaw is None]
    newest = max((one.rank for one in usable), default=_BEFORE_ALL)
    if usable:
        finding = _settled(vocabulary, [one for one in usable if one.rank == newest])
    else:
        finding = Finding(feature, gap=_no_reading(vocabulary))
    # Under another code, a correction of the same time is as likely the result's own comment.
    lookalikes = [one for one in _lookalikes(vocabulary, matches, as_of) if one.dating.last > newest[0]]
    flawed = [
        (one, Skipped(one.entry, one.flaw, one.dating.last)) for one in (*readings, *lookalikes) if one.flaw
    ]
    return replace(
        finding,
        skipped=(*finding.skipped, *(skipped for _, skipped in flawed)),
        unused=(*finding.unused, *(skipped for one, skipped in flawed if one.is_loss and one.rank > newest)),
    )


def _coded(entry: Entry, vocabulary: Vocabulary, record: Record, as_of: AsOf) -> list[_Reading]:
    observation = entry.read(Observation)
    results = [one for one in (observation, *observation.component) if vocabulary.is_coded_by(one.code.codes)]
    readings = list(_readings(entry, observation, results, vocabulary, record, as_of))
    # A panel that shares its component's code has no value of its own, and is not absent for that.
    return [one for one in readings if one.flaw is not Reason.ABSENT] or readings


def _lookalikes(vocabulary: Vocabulary, matches: Matches, as_of: AsOf) -> Iterator[_Reading]:
    """The results that would count, or be a loss, if their code were the feature's."""
    suspected = matches.suspected(vocabulary, "Observation")
    reasons = {heading.concept: reason for heading, reason in suspected.items()}
    for entry in dict.fromkeys(entry for heading in suspected for entry in heading.entries):
        if observation := entry.read_if_sound(Observation):
            named = (one for one in (observation, *observation.component) if one.code in reasons)
            results = [one for one in named if could_be_of(one, vocabulary)]
            for one in _readings(entry, observation, results, vocabulary, matches.record, as_of):
                if one.is_loss or one.flaw is None:
                    yield replace(one, flaw=reasons[one.result.code], is_loss=True)


def _readings(
    entry: Entry,
    observation: Observation,
    results: Sequence[Result],
    vocabulary: Vocabulary,
    record: Record,
    as_of: AsOf,
) -> Iterator[_Reading]:
    dating = dating_of(observation, as_of.moment, as_of.zone, is_standing=_is_standing(entry, vocabulary))
    lookback = vocabulary.lookbacks[record.was_child(dating.last, as_of.zone)]
    objection, untimely = _objection(observation, entry, record), _untimely(dating, lookback, as_of)
    is_yet_to_come = dating.first > as_of.latest and not as_of.is_now
    is_beside_the_point = is_yet_to_come or not _NO_RESULT.isdisjoint([objection, untimely])
    stage = _STAGES.get(observation.status, 0)
    for result in results:
        own_flaw = flaw_of(result, vocabulary)
        flaw = objection or untimely or own_flaw
        is_loss = not (flaw is None or is_beside_the_point or _was_never_made(observation, result, own_flaw))
        yield _Reading(entry, result, dating, stage, flaw, is_loss)


def _is_standing(entry: Entry, vocabulary: Vocabulary) -> bool:
    if analyte := vocabulary.analyte:
        return analyte.is_standing
    categorised = entry.read_if_sound(Categorised)
    return categorised is not None and categorised.is_social_history


def _was_never_made(observation: Observation, result: Result, flaw: Reason | None) -> bool:
    if absence := result.data_absent_reason:
        return not _NEVER_MEASURED.isdisjoint(absence.words)
    return flaw is Reason.NO_ANSWER or (flaw is Reason.ABSENT and observation.status == "registered")


def _untimely(dating: Dating, lookback: timedelta | None, as_of: AsOf) -> Reason | None:
    # A fact that has ended stands no longer than a measurement would.
    lookback = lookback or (DEFAULT_LOOKBACK if dating.has_end else None)
    if lookback and as_of.moment - dating.holds_until > lookback:
        return Reason.TOO_OLD
    if not dating.is_exact:
        return Reason.UNDATED
    return Reason.LATER if dating.last > as_of.latest else None


def _objection(observation: Observation, entry: Entry, record: Record) -> Reason | None:
    # A focus, such as a fetus, is what was really observed.
    for subject in (observation.subject, *observation.focus):
        if reason := record.objection_to(subject, entry):
            return reason
    if observation.modifier_extension:
        return Reason.MODIFIED
    return (
        None if observation.status in _STAGES else _WITHDRAWN.get(observation.status, Reason.UNKNOWN_STATUS)
    )


def _settled(vocabulary: Vocabulary, latest: Sequence[_Reading]) -> Finding:
    """The finding from readings of one time. They must agree, so that their order decides nothing."""
    feature = vocabulary.feature
    try:
        values = [value_of(one.result, vocabulary) for one in latest]
        if None in values:
            is_unknown = all(says_unknown(one.result, vocabulary) for one in latest)
            return _unsettled(feature, latest, Reason.NO_ANSWER if is_unknown else Reason.UNMAPPED)
        checked = list(map(value_reader(feature, takes_bounds=True), values))
    except UnfitUnit as error:
        unfit = _unsettled(feature, latest, Reason.UNIT)
        return replace(unfit, gap=sentence(error.message), fault=error.message if feature.required else None)
    except InvalidInput as error:
        return replace(_unsettled(feature, latest, Reason.IMPOSSIBLE), fault=error.message)
    agreed = _agreed_number(checked) if feature.kind is Kind.NUMBER else _agreed_answer(checked)
    if agreed is None:
        return _unsettled(feature, latest, Reason.CONFLICTING)
    chosen = checked.index(agreed)
    reading = latest[chosen]
    return Finding(
        feature,
        values[chosen],
        reading.entry,
        reading.dating.last if reading.dating.is_fixed else None,
        is_final=reading.stage > 0,
        is_of_a_visit=not reading.dating.is_standing,
    )


def _agreed_answer(answers: Sequence[Value]) -> Value | None:
    return answers[0] if len(set(answers)) == 1 else None


def _agreed_number(values: Sequence[Value]) -> Value | None:
    """The value that says most, if the others bear it out: a number, or else the tightest bound."""
    bounds = [Bound.of(value) for value in sorted(one for one in values if isinstance(one, str))]
    if numbers := [value for value in values if not isinstance(value, str)]:
        number = max(numbers)
        is_within = all(one.admits(number) or isclose(one.limit, number, rel_tol=_ROUNDING) for one in bounds)
        return number if is_within and isclose(min(numbers), number, rel_tol=_ROUNDING) else None
    if len({bound.is_upper for bound in bounds}) > 1:
        return None
    return str(min(bounds, key=lambda bound: bound.limit if bound.is_upper else -bound.limit))


def _unsettled(feature: Feature, latest: Sequence[_Reading], reason: Reason) -> Finding:
    skipped = tuple(Skipped(one.entry, reason, one.dating.last) for one in latest)
    unused = () if reason in _NO_RESULT else skipped
    return Finding(feature, skipped=skipped, gap="Its latest reading cannot be used.", unused=unused)


def _no_reading(vocabulary: Vocabulary) -> str:
    feature = vocabulary.feature
    named = [code.code for code in feature.codes or vocabulary.codes]
    codes = " or ".join(named + ["the like"] * (len(vocabulary.codes) > len(named)))
    within = f" within {lookback / timedelta(1):,.6g} days" if (lookback := vocabulary.lookbacks[0]) else ""
    return f"The record has no usable reading coded {codes}{within}."
