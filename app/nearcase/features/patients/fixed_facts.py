"""What a site's scores already say of a patient's sex and age."""

from contextlib import suppress
from datetime import date

from nearcase.bundle.bundle import Bundle
from nearcase.domain.access import Role
from nearcase.domain.cases.fixed_facts import SEXES, FixedFacts, Sex, age_in, sex_feature, sex_in
from nearcase.domain.errors import InvalidInput
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.active_model import active_model
from nearcase.features.models.bundles import BundleCache
from nearcase.features.patients.queries import visits
from nearcase.features.patients.queries.visits import StoredVisit
from nearcase.runtime.database.connections import Connection
from nearcase.runtime.database.schema import Scope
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
            found = [visit for scope in scopes for visit in _visits(connection, scope, patient)]
        found.sort(key=lambda visit: (visit.observed_at, visit.scored_at), reverse=True)
        dated = [(visit, visit.observed_at.astimezone(zone).date()) for visit in found]
        sexes = (_sex(bundles, active.bundle, visit, day) for visit, day in dated)
        ages = (age_in(bundles.spec(visit.model, visit.version), visit.features, day) for visit, day in dated)
        return FixedFacts(next(filter(None, sexes), None), next(filter(None, ages), None)) if found else None

    facts = await work.run_short(read)
    if facts:
        audit(work, Action.READ_HISTORY, model, patient)
    return facts


def _visits(connection: Connection, scope: Scope, patient: str) -> list[StoredVisit]:
    counted = visits.counts(connection, scope, [patient])
    return visits.of_patients(connection, scope, counted, _MOST_VISITS).get(patient, [])


def _sex(bundles: BundleCache, target: Bundle, visit: StoredVisit, day: date) -> Sex | None:
    """The visit's sex as the target names it. None where that is not sure."""
    if visit.model == target.name:
        with suppress(InvalidInput):
            return sex_in(
                target.spec,
                bundles.convert_case(visit.score().case, visit.version, target, allow_sparse=True).features,
                day,
            )
    sex, feature = (
        sex_in(bundles.spec(visit.model, visit.version), visit.features, day),
        sex_feature(target.spec),
    )
    shared = SEXES.intersection(category.name for category in feature.categories) if feature else ()
    return sex if sex and sex.value in shared else None
