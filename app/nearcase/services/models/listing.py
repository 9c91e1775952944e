"""The models that a caller can use, and a site's own tiers for them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from nearcase.bundle.bundle import Bundle
from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.score import SiteTiers
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.domain.spec import TaskKind
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.model_cache import active_version
from nearcase.services.runtime.process import Runtime
from nearcase.store.queries import tiers as stored_tiers
from nearcase.store.queries.audit import Action
from nearcase.store.scope import Scope


@dataclass(frozen=True)
class ModelView:
    bundle: Bundle
    memory_version: int
    tiers: SiteTiers


async def active_bundles(runtime: Runtime) -> list[Bundle]:
    """For what is public: the API's documentation, and the discovery of CDS services."""
    versions = sorted((await runtime.refresh()).active_versions.items())
    return await runtime.run_short(lambda: [runtime.library.bundle(*version) for version in versions])


async def list_models(call: Call) -> list[ModelView]:
    await call.refresh()
    return [await _view(call, model) for model in sorted(call.snapshot.active_versions)]


async def describe_model(call: Call, model: str) -> ModelView:
    await call.refresh()
    return await _view(call, model)


@use_case(Role.STEWARD)
async def set_tiers(call: Call, model: str, cutoffs: TierCutoffs) -> SiteTiers:
    view = await _view(call, model)
    outcome = view.bundle.spec.outcome
    if outcome.task is not TaskKind.TWO_CLASSES and outcome.healthy_class is None:
        raise InvalidInput("This model gives no risk, so it has no tiers.")
    tiers, scope = SiteTiers(view.tiers.version + 1, cutoffs), Scope(call.site.name, model)
    detail = f"tiers version {tiers.version}: {cutoffs.low_below:g} and {cutoffs.high_above:g}"
    await call.commit(
        call.records(Action.SET_TIERS, model, [(None, detail)]),
        lambda writing: stored_tiers.add(writing, scope, tiers, datetime.now(UTC), call.caller.id),
        advances=True,
    )
    return tiers


async def _view(call: Call, model: str) -> ModelView:
    version = active_version(call.snapshot, model)
    bundle = await call.runtime.run_short(lambda: call.runtime.library.bundle(model, version))
    own_tiers = SiteTiers(0, bundle.spec.tiers)
    if call.caller.site is None:
        return ModelView(bundle, 0, own_tiers)
    return ModelView(bundle, call.site.memories[model].version, call.site.tiers.get(model, own_tiers))
