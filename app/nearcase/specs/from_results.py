"""The features that a long table of results gives: those that a spec lists, or else all that it holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nearcase.domain.cases.values import choice_key
from nearcase.domain.matching import fold
from nearcase.domain.results.result import AGE, BIRTH_DATE, DIED, Concept, Result
from nearcase.domain.spec import Code, Kind, Spec
from nearcase.domain.spec.catalogue import CATALOGUE, guess_analyte
from nearcase.domain.spec.catalogue.value_sets import VALUE_SETS
from nearcase.domain.spec.codes import BY_NAME, standard
from nearcase.domain.spec.horizon import PRESENT
from nearcase.domain.spec.units import unit_name
from nearcase.specs.keys import CategoryKeys, FeatureKeys, OutcomeKeys, SpecKeys, code_tokens
from nearcase.specs.loading import spec_of

# With more different answers than this, a result is free text.
_MOST_ANSWERS = 30


def spec_for_results(keys: SpecKeys, results: Iterable[Result]) -> Spec:
    """A spec by which to read the results. Only its features and its horizon mean anything."""
    features = _inferred(results)
    if keys.features:
        features = {name: _filled(name, own, features) for name, own in keys.features.items()}
    classes = {"0": CategoryKeys(), "1": CategoryKeys()}
    outcome = OutcomeKeys(
        column=keys.outcome.column, classes=classes, horizon=keys.outcome.horizon or PRESENT
    )
    return spec_of(SpecKeys(features=features, outcome=outcome))


def _filled(name: str, own: FeatureKeys, inferred: dict[str, FeatureKeys]) -> FeatureKeys:
    own, names = own.model_copy(update={"assume": None}), set(map(fold, own.names(name)))
    seen = next(
        (
            one
            for other, one in inferred.items()
            if fold(other) in names or not set(one.codes or ()).isdisjoint(own.codes or ())
        ),
        None,
    )
    if seen is None or own.categories or own.kind not in (None, seen.kind):
        return own
    keys = ("unit",) if own.analyte else ("analyte", "kind", "unit", "categories")
    return own.with_defaults({key: getattr(seen, key) for key in keys})


def _inferred(results: Iterable[Result]) -> dict[str, FeatureKeys]:
    """None is of a diagnosis, since the lack of one is not a no."""
    by_concept: defaultdict[Concept, list[Result]] = defaultdict(list)
    for one in results:
        if one.concept.codings and one.concept != DIED and not one.is_diagnosis:
            by_concept[one.concept].append(one)
    by_name: dict[str, tuple[str, list[Result]]] = {}
    for concept, theirs in by_concept.items():
        name = _name_of(concept)
        by_name.setdefault(fold(name), (name, []))[1].extend(theirs)
    return {name: keys for name, theirs in by_name.values() if (keys := _keys_of(name, theirs))}


def _coded_analyte(concept: Concept) -> str | None:
    return next(
        (name for name, one in VALUE_SETS.items() if not concept.codes.isdisjoint(map(standard, one.codes))),
        None,
    )


def _name_of(concept: Concept) -> str:
    coding = (AGE if concept == BIRTH_DATE else concept).codings[0]
    return _coded_analyte(concept) or coding.display or coding.code


def _keys_of(name: str, results: Sequence[Result]) -> FeatureKeys | None:
    concepts = {one.concept for one in results}
    units = Counter(unit_name(one.stated_unit) for one in results if one.quantity and one.stated_unit)
    unit = max(units, key=units.__getitem__, default=None)
    is_coded = any(map(_coded_analyte, concepts))
    codings = {one for concept in concepts for one in concept.codings if one.system not in ("", BY_NAME)}
    codes = code_tokens(sorted((Code(one.system, one.code) for one in codings), key=repr))
    # A name is taken for an analyte only where a unit bears that out.
    if analyte := name if is_coded else guess_analyte(name):
        measurement = CATALOGUE[analyte].measurement
        fits = measurement is not None and unit in measurement.all_units
        if is_coded or (fits and not codes):
            usual = next(iter(measurement.units)) if measurement else None
            return FeatureKeys(analyte=analyte, kind=CATALOGUE[analyte].kind, unit=unit if fits else usual)
    words = {choice_key(one.text): one.text for one in results if one.text and not one.quantity}
    if BIRTH_DATE in concepts or 2 * sum(one.quantity is not None for one in results) > len(results):
        return FeatureKeys(kind=Kind.NUMBER, unit=unit, codes=codes)
    if 0 < len(words) <= _MOST_ANSWERS:
        answers = {word: CategoryKeys() for key, word in sorted(words.items()) if key}
        return FeatureKeys(kind=Kind.CATEGORY, categories=answers, codes=codes)
    return None
