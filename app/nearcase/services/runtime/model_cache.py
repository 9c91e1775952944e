"""Each site's active models, fitted to its memory and kept in this process."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from importlib import metadata

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.domain.cases.case import Case
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import NotFound
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Explanation, Prediction
from nearcase.domain.scores.score import ModelStamp, Score, SiteTiers, new_score_id
from nearcase.domain.spec import Spec
from nearcase.services.models.library import Library
from nearcase.settings import Settings
from nearcase.store.queries.configuration.snapshot import MemoryState, Snapshot
from nearcase.store.queries.labels import memory
from nearcase.store.tables import Scope

_RELEASE = metadata.version("nearcase")


@dataclass(frozen=True)
class ActiveModel:
    """A model's active version as one site uses it: with that site's memory and tiers."""

    scope: Scope
    model: SiteModel
    reader: CaseReader
    stamp: ModelStamp
    tiers: SiteTiers
    # Equal only where every prediction is: the release, the model's version and the memory's revision.
    fit: str | None = None

    @property
    def bundle(self) -> Bundle:
        return self.model.bundle

    @property
    def spec(self) -> Spec:
        return self.reader.spec

    @property
    def timing(self) -> Timing:
        return self.bundle.model.task.timing

    def new_score(self, case: Case, prediction: Prediction, why: Explanation | None, now: datetime) -> Score:
        at, horizon = case.observed_at or now, self.spec.outcome.horizon
        return Score(
            new_score_id(),
            case,
            at,
            now,
            prediction,
            self.stamp,
            self.tiers,
            why,
            horizon=horizon,
            fit=self.fit,
        )


def active_version(snapshot: Snapshot, model: str) -> str:
    if model not in snapshot.active_versions:
        raise NotFound(f"No such model. This server has: {', '.join(snapshot.active_versions) or 'none'}.")
    return snapshot.active_versions[model]


def fit_site_model(
    library: Library, scope: Scope, memory_version: int, bundle: Bundle, earlier: Sequence[SiteModel] = ()
) -> SiteModel:
    return SiteModel.fit(
        bundle, *site_memory(library, scope, memory_version, bundle), earlier
    ).ready_to_serve()


def site_memory(
    library: Library, scope: Scope, memory_version: int, bundle: Bundle
) -> tuple[Cohort, SiteOptions]:
    with library.database.reading() as connection:
        version = memory.version_numbered(connection, scope, memory_version)
    options = SiteOptions(version.restandardise, version.prevalence) if version else SiteOptions()
    return library.memory_of(scope, memory_version, bundle).cohort, options


class ModelCache:
    """Fits each site's model from its stored samples when it is first needed, and keeps the latest."""

    def __init__(self, library: Library, settings: Settings, threads: Executor) -> None:
        self._library = library
        self._settings = settings
        self._threads = threads
        # By scope and version of the model: the active one, and the next while an activation is prepared.
        self._fitted: dict[tuple[Scope, str], tuple[MemoryState, asyncio.Future[ActiveModel]]] = {}
        self._latest_versions: Mapping[str, str] = {}
        self._erasures: dict[str, int] = {}

    async def get(self, snapshot: Snapshot, scope: Scope) -> ActiveModel:
        version = active_version(snapshot, scope.model)
        # A request that began before an activation will run again, so it need not fit the former version.
        version = self._latest_versions.get(scope.model, version)
        fitting = self._fitting(snapshot, scope, version, self._threads)
        active = fitting.result() if fitting.done() else await asyncio.shield(fitting)
        tiers = snapshot.sites[scope.site].tiers.get(scope.model)
        return active if tiers is None else replace(active, tiers=tiers)

    async def keep(self, snapshot: Snapshot, scope: Scope, memory_version: int, model: SiteModel) -> None:
        """Caches a model that was fitted under `snapshot` and is now active, so no score waits for it."""
        state = MemoryState(memory_version, snapshot.sites[scope.site].memories[scope.model].revision + 1)
        ready = asyncio.get_running_loop().create_future()
        ready.set_result(self._active_model(scope, state, model))
        self._fitted[scope, model.bundle.version] = state, ready

    def not_fitted_ahead(self, snapshot: Snapshot) -> list[Scope]:
        """The sites in use here whose model has a next version, which is yet to be fitted for them."""
        return [
            scope
            for scope, _ in self._fitted
            if scope.model in snapshot.next_versions
            and (scope, snapshot.next_versions[scope.model]) not in self._fitted
        ]

    async def fit_ahead(self, snapshot: Snapshot, scope: Scope, thread: Executor) -> None:
        if version := snapshot.next_versions.get(scope.model):
            await asyncio.shield(self._fitting(snapshot, scope, version, thread))

    def forget_outdated(self, snapshot: Snapshot) -> None:
        """Keeps an outdated model only to start the next fit from.

        An erased patient's rows must not live on in one that nobody happens to ask for.
        """
        self._latest_versions = snapshot.active_versions
        erased = {
            name for name, site in snapshot.sites.items() if self._erasures.get(name, 0) != site.erasures
        }
        self._erasures = {name: site.erasures for name, site in snapshot.sites.items()}
        for name in erased:
            self._library.forget(name)

        def is_of_use(scope: Scope, version: str, state: MemoryState) -> bool:
            is_active = version == snapshot.active_versions[scope.model]
            if _is_behind(state, _state(snapshot, scope)):
                return is_active and scope.site not in erased
            return is_active or version == snapshot.next_versions.get(scope.model)

        self._fitted = {key: kept for key, kept in self._fitted.items() if is_of_use(*key, kept[0])}

    def _fitting(
        self, snapshot: Snapshot, scope: Scope, version: str, threads: Executor
    ) -> asyncio.Future[ActiveModel]:
        state = _state(snapshot, scope)
        known_state, fitting = self._fitted.get((scope, version), (state, None))
        if fitting is None or _is_behind(known_state, state) or (fitting.done() and fitting.exception()):
            earlier = (
                [fitting.result().model] if fitting and fitting.done() and not fitting.exception() else []
            )
            fit = partial(self._fit, scope, version, state, earlier)
            fitting = asyncio.get_running_loop().run_in_executor(threads, fit)
            self._fitted[scope, version] = state, fitting
        return fitting

    def _fit(
        self, scope: Scope, version: str, state: MemoryState, earlier: Sequence[SiteModel]
    ) -> ActiveModel:
        bundle = self._library.bundle(scope.model, version)
        return self._active_model(
            scope, state, fit_site_model(self._library, scope, state.version, bundle, earlier)
        )

    def _active_model(self, scope: Scope, state: MemoryState, model: SiteModel) -> ActiveModel:
        spec = model.bundle.spec
        reader = CaseReader(spec, self._settings.time_zone, self._settings.limits)
        stamp = ModelStamp(scope.model, model.bundle.version, state.version)
        fit = f"{_RELEASE}/{model.bundle.version}/{state.revision}"
        return ActiveModel(scope, model, reader, stamp, SiteTiers(0, spec.tiers), fit)


def _state(snapshot: Snapshot, scope: Scope) -> MemoryState:
    return snapshot.sites[scope.site].memories[scope.model]


def _is_behind(known: MemoryState, wanted: MemoryState) -> bool:
    """Whether to fit again. A model newer than the snapshot stays, and the caller's commit is outdated."""
    return known != wanted and known.revision <= wanted.revision
