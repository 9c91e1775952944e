"""One site's labelled cases, forecast by two versions with its memory, neither having seen them."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.predictor import Output, to_predictions
from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.bundle.site_model.layer import NOBODY
from nearcase.bundle.training_rows import find_training_rows
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.linkage.cohorts import holdout_keys, share_identifiers
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import SiteTiers
from nearcase.domain.spec import Tier
from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.onboarding.site_validation import held_out
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import site_memory
from nearcase.services.sites.labelled_cases import PAGE, LabelledCase, labelled_cases
from nearcase.store.queries.configuration.snapshot import Site
from nearcase.store.tables import Scope


@dataclass(frozen=True)
class Replayed:
    """What one version makes of the cases that both are judged on."""

    judged: Cohort
    # None where no case is left to judge.
    forecasts: Floats | None
    # False where patients are too alike to tell which it was trained on.
    knows_its_rows: bool


@dataclass(frozen=True)
class Replay:
    active: Replayed
    candidate: Replayed
    # Cases, by the reason.
    left_out: Counter[str]
    # All the patients whom both can score, and those whose latest labelled case changes tier.
    patients: int
    changing_tier: int


@dataclass(frozen=True)
class _Cases:
    cohort: Cohort
    # For each case that the version can score, by its score's or its sample's id: its row.
    rows: dict[Hashable, int]
    unscorable: set[Hashable]
    times: Floats
    is_uploaded: Bools


def replay(library: Library, site: Site, active: Bundle, candidate: Bundle) -> Replay:
    scope, bundles = Scope(site.name, active.name), (active, candidate)
    memory_version = site.memories[active.name].version
    both = [_read(labelled_cases(library, scope, memory_version, each), each) for each in bundles]
    shared = [key for key in both[0].rows if key in both[1].rows]
    positions = [np.array([cases.rows[key] for key in shared], dtype=np.int64) for cases in both]
    cohorts = [cases.cohort.take(rows) for cases, rows in zip(both, positions, strict=True)]
    everything = {key for cases in both for key in (*cases.rows, *cases.unscorable)}
    left_out = Counter(not_scored=len(everything) - len(shared))
    if not shared:
        return Replay(Replayed(cohorts[0], None, True), Replayed(cohorts[1], None, True), left_out, 0, 0)

    memories = [site_memory(library, scope, memory_version, each) for each in bundles]
    seen, undecided = zip(*map(find_training_rows, bundles, cohorts), strict=True)
    groups = cohorts[0].groups
    of_seen_patient = np.isin(groups, groups[seen[0] | seen[1]])
    # Rows that were chosen by their outcome stand for no population, so only scored cases judge such a site.
    chosen = both[0].is_uploaded[positions[0]] & (memories[0][1].prevalence is not None)
    left_out.update(
        trained_on=int(of_seen_patient.sum()), case_control=int((chosen & ~of_seen_patient).sum())
    )
    unseen, latest = np.flatnonzero(~of_seen_patient & ~chosen), _latest(groups, both[0].times[positions[0]])

    replayed, tiers = [], []
    for bundle, cohort, memory, doubts in zip(bundles, cohorts, memories, undecided, strict=True):
        model, named = _fitted(bundle, *memory, cohort)
        forecasts = held_out(model, named.take(unseen))[0] if len(unseen) else None
        replayed.append(Replayed(cohort.take(unseen), forecasts, not doubts))
        cutoffs = site.tiers.get(active.name, SiteTiers(0, bundle.spec.tiers))
        tiers.append(_tiers(model, named.take(latest), cutoffs))
    changing = sum(before != after for before, after in zip(*tiers, strict=True))
    return Replay(replayed[0], replayed[1], left_out, len(latest), changing)


def replay_one(
    library: Library, site: Site, bundle: Bundle, labelled: Iterator[LabelledCase]
) -> tuple[Cohort, Floats] | None:
    """The cases that the bundle was not trained on, and each one's values without its own patient's samples.

    None where there is no such case, or no telling which they are.
    """
    cases = _read(labelled, bundle)
    scorable = np.array(list(cases.rows.values()), dtype=np.int64)
    if not len(cohort := cases.cohort.take(scorable)):
        return None
    scope = Scope(site.name, bundle.name)
    samples, options = site_memory(library, scope, site.memories[bundle.name].version, bundle)
    seen, undecided = find_training_rows(bundle, cohort)
    chosen = cases.is_uploaded[scorable] & (options.prevalence is not None)
    unseen = np.flatnonzero(~np.isin(cohort.groups, cohort.groups[seen]) & ~chosen)
    if undecided or not len(unseen):
        return None
    model, named = _fitted(bundle, samples, options, cohort.take(unseen))
    return named, _without_own(model, named).values


def _read(cases: Iterator[LabelledCase], bundle: Bundle) -> _Cases:
    """The cases as arrays, made a page at a time."""
    reader, pages = CaseReader(bundle.spec), [Cohort.of(bundle.spec, [])]
    rows: dict[Hashable, int] = {}
    unscorable: set[Hashable] = set()
    times: list[float] = []
    is_uploaded = []
    while page := list(islice(cases, PAGE)):
        pages.append(Cohort.of(bundle.spec, [one.sample for one in page]))
        for one in page:
            key, case = one.sample.score_id or one.sample_id, one.sample.case
            try:
                reader.case(case.features)
                rows[key] = len(times)
            except InvalidInput:
                unscorable.add(key)
            times.append(case.observed_at.timestamp() if case.observed_at else -np.inf)
            is_uploaded.append(one.sample.score_id is None)
    return _Cases(joined(pages), rows, unscorable, np.array(times), np.array(is_uploaded, dtype=np.bool_))


def joined(cohorts: list[Cohort]) -> Cohort:
    """One or more cohorts as one, joined by halves so that a thousand take little copying."""
    half = len(cohorts) // 2
    return joined(cohorts[:half]) + joined(cohorts[half:]) if half else cohorts[0]


def _latest(groups: Ints, times: Floats) -> Ints:
    """The position of each patient's latest row."""
    latest_first = np.argsort(times, kind="stable")[::-1]
    return latest_first[np.unique(groups[latest_first], return_index=True)[1]]


def _fitted(bundle: Bundle, samples: Cohort, options: SiteOptions, cases: Cohort) -> tuple[SiteModel, Cohort]:
    """The site's model and the cases, in which a visit that was scored and uploaded is one patient's."""
    cases, samples = share_identifiers(cases, samples)
    return SiteModel.fit(bundle, samples, options), cases


def _tiers(model: SiteModel, cases: Cohort, cutoffs: SiteTiers) -> list[Tier | None]:
    """Each case's tier, as a trend would show it."""
    predictions = to_predictions(model.bundle.spec, cases.rows, _without_own(model, cases))
    return [cutoffs.tier_of(one.probability) for one in predictions]


def _without_own(model: SiteModel, cases: Cohort) -> Output:
    """What the model says of each case without its own patient's samples."""
    groups = dict(zip(holdout_keys(model.samples), model.samples.groups.tolist(), strict=True))
    own = np.array([groups.get(key, NOBODY) for key in holdout_keys(cases)], dtype=np.int64)
    return model.estimate(cases.rows, own if groups else None)
