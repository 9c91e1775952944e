"""What a new visit's form starts from: the patient's sex and age, and the values that would be carried."""

from contextlib import suppress
from datetime import UTC, date, datetime

from nearcase.bundle.bundle import Bundle
from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.fixed_facts import SEXES, FixedFacts, Sex, age_in, sex_feature, sex_in
from nearcase.domain.errors import InvalidInput
from nearcase.domain.patients.carry_forward import known_after
from nearcase.domain.patients.visits import Visit
from nearcase.domain.scores.score import Score
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.active_model import active_model
from nearcase.features.models.bundles import BundleCache
from nearcase.features.patients.following import rebuilt
from nearcase.features.patients.queries import visits
from nearcase.runtime.context import Context
from nearcase.runtime.unit_of_work import UnitOfWork, use_case

# Of each model's visits, the latest so many are looked through.
_MOST_VISITS = 20


@use_case(Role.SCORER)
async def fixed_facts_of(work: UnitOfWork, model: str, patient_id: str) -> FixedFacts | None:
    """The facts in this model's terms, from any model's scores. None for a patient with no standing score."""
    active, patient = await active_model(work, model), work.patient(patient_id)
    bundles, zone = work.runtime[BundleCache], active.reader.zone

    def read() -> FixedFacts | None:
        with work.runtime.database.reading() as connection:
            scopes = map(work.scope, work.snapshot.active_versions)
            stored = [visits.of_patients(connection, one, [patient], _MOST_VISITS)[patient] for one in scopes]
        found = [visit.score() for theirs in stored for visit in theirs]
        found.sort(key=lambda visit: (visit.observed_at, visit.scored_at), reverse=True)
        dated = [(visit, visit.observed_at.astimezone(zone).date()) for visit in found]
        sexes = (_sex(bundles, active.bundle, visit, day) for visit, day in dated)
        ages = (
            age_in(bundles.spec(visit.model.name, visit.model.version), visit.case.own_features, day)
            for visit, day in dated
        )
        return FixedFacts(next(filter(None, sexes), None), next(filter(None, ages), None)) if found else None

    facts = await work.run_short(read)
    if facts:
        audit(work, Action.READ_HISTORY, model, patient)
    return facts


def _sex(bundles: BundleCache, target: Bundle, visit: Score, day: date) -> Sex | None:
    """The visit's sex as the target names it. None where that is not sure."""
    if visit.model.name == target.name:
        with suppress(InvalidInput):
            return sex_in(
                target.spec,
                bundles.convert_case(visit.case, visit.model.version, target, allow_sparse=True).features,
                day,
            )
    sex, feature = (
        sex_in(bundles.spec(visit.model.name, visit.model.version), visit.case.own_features, day),
        sex_feature(target.spec),
    )
    shared = SEXES.intersection(category.name for category in feature.categories) if feature else ()
    return sex if sex and sex.value in shared else None


async def carried_today(context: Context, model: str, patient_id: str) -> Case:
    """What a visit now would take from earlier ones. It is shown beside the audited `fixed_facts_of`."""
    active, now = await active_model(context, model), datetime.now(UTC)
    [patient] = await context.read(
        rebuilt, active, context.runtime[BundleCache], [context.patient(patient_id)]
    )
    await context.run_short(lambda: active.follower.score([patient.history]))
    latest = patient.history.latest
    known = known_after(patient.history.known, latest) if latest else {}
    try:
        return active.follower.carry.case_at(known, Visit("", now, now, {}), patient_id)
    except InvalidInput:
        return Case({}, {})
