"""What a site's scores already say of a patient's sex and age."""

from contextlib import suppress
from datetime import date

from nearcase.bundle.bundle import Bundle
from nearcase.domain.access import Role
from nearcase.domain.cases.fixed_facts import SEXES, FixedFacts, Sex, age_in, sex_feature, sex_in
from nearcase.domain.errors import InvalidInput
from nearcase.services.models.library import Library
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.scoring import visits
from nearcase.store.queries.scoring.records import Records
from nearcase.store.queries.scoring.visits import StoredVisit
from nearcase.store.tables import Scope

# Of each model's visits, the latest so many are looked through.
_MOST_VISITS = 20


@use_case(Role.SCORER)
async def fixed_facts_of(context: Context, model: str, patient_id: str) -> Prepared[FixedFacts | None]:
    """The facts in this model's terms, from any model's scores. None for a patient with no standing score."""
    active, patient = await context.active_model(model), context.patient(patient_id)
    library, zone = context.runtime.library, active.reader.zone

    def read() -> FixedFacts | None:
        with context.runtime.database.reading() as connection:
            scopes = map(context.scope, context.snapshot.active_versions)
            found = [visit for scope in scopes for visit in _visits(connection, scope, patient)]
        found.sort(key=lambda visit: (visit.observed_at, visit.scored_at), reverse=True)
        dated = [(visit, visit.observed_at.astimezone(zone).date()) for visit in found]
        sexes = (_sex(library, active.bundle, visit, day) for visit, day in dated)
        ages = (age_in(library.spec(visit.model, visit.version), visit.features, day) for visit, day in dated)
        return FixedFacts(next(filter(None, sexes), None), next(filter(None, ages), None)) if found else None

    facts = await context.run_short(read)
    return Prepared(facts, context.audit(Action.READ_HISTORY, model, patient) if facts else Records([]))


def _visits(connection: Connection, scope: Scope, patient: str) -> list[StoredVisit]:
    counted = visits.counts(connection, scope, [patient])
    return visits.of_patients(connection, scope, counted, _MOST_VISITS).get(patient, [])


def _sex(library: Library, target: Bundle, visit: StoredVisit, day: date) -> Sex | None:
    """The visit's sex as the target names it. None where that is not sure."""
    if visit.model == target.name:
        with suppress(InvalidInput):
            return sex_in(
                target.spec, library.case_of(visit.score(), target, allow_sparse=True).features, day
            )
    sex, feature = (
        sex_in(library.spec(visit.model, visit.version), visit.features, day),
        sex_feature(target.spec),
    )
    shared = SEXES.intersection(category.name for category in feature.categories) if feature else ()
    return sex if sex and sex.value in shared else None
