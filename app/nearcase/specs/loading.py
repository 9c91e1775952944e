"""Reading a spec from TOML."""

import tomllib
from collections import Counter

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.matching import fold, misspelt, shown
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.domain.spec import Feature, Kind, Outcome, Spec, TaskKind
from nearcase.domain.spec.units import known_unit
from nearcase.specs.analytes import analyte_named, with_analyte
from nearcase.specs.rules import check_spec
from nearcase.specs.schema import ALL_KEYS, FeatureKeys, OutcomeKeys, SpecKeys, categories_of, codes_of
from nearcase.tabular.files.text import decode
from nearcase.tasks import TASKS

LARGEST_SPEC = 1_000_000
_MOST_DOTS = 200


def read_spec(source: str | bytes) -> Spec:
    """The checked spec. Bytes may be in any of the encodings that tables come in."""
    return spec_of(read_keys(source))


def spec_of(keys: SpecKeys) -> Spec:
    claims = Counter(key for name, own in keys.features.items() for key in set(map(fold, own.names(name))))
    claims.update(map(fold, keys.outcome.names()))
    contested = {name for name, count in claims.items() if count > 1}
    features, problems = [], []
    for name, own in keys.features.items():
        try:
            features.append(_feature(name, own, contested))
        except InvalidInput as error:
            problems.append(Problem(error.message, f"features.{shown(name)}"))
    if problems:
        raise InvalidInput.of(*problems)
    tiers = TierCutoffs(keys.tiers.low_below, keys.tiers.high_above)
    spec = Spec(tuple(features), _outcome(keys.outcome), keys.title, keys.description, tiers)
    check_spec(spec)
    return spec


def read_keys(source: str | bytes) -> SpecKeys:
    if len(source) > LARGEST_SPEC:
        raise TooLarge(f"The spec is over the limit of {LARGEST_SPEC:,} bytes.")
    text = source if isinstance(source, str) else decode(source).text
    # tomllib takes quadratic time and memory over the parts of a dotted key.
    if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
        raise TooLarge(f"A line of the spec is over the limit of {_MOST_DOTS} dots.")
    try:
        return SpecKeys.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InvalidInput.of(*map(_problem, error.errors())) from None
    except RecursionError:
        raise InvalidInput("The spec nests lists or tables too deeply.") from None
    except ValueError as error:
        raise InvalidInput(f"The spec is not valid TOML: {error}.") from None


def _problem(error: ErrorDetails) -> Problem:
    path = [shown(str(part)) for part in error["loc"]]
    complaint = f"{error['msg'].removeprefix('Value error, ')}."
    if error["type"] == "extra_forbidden":
        near = misspelt(path[-1], sorted(ALL_KEYS - {path[-1]}))
        complaint = "no such key here. " + (f'Did you mean "{near}"?' if near else "docs/spec.md lists them.")
    elif error["type"] in ("model_type", "dict_type"):
        complaint = "should be a TOML table, such as [features.age] or { aliases = [...] }."
    return Problem(complaint, ".".join(path))


def _feature(name: str, keys: FeatureKeys, contested: set[str]) -> Feature:
    analyte = None if keys.analyte is None else analyte_named(keys.analyte)
    implied = Kind.CATEGORY if keys.categories else analyte.kind if analyte else Kind.NUMBER
    feature = Feature(
        name,
        keys.kind or implied,
        label=keys.label or "",
        aliases=tuple(keys.aliases),
        required=keys.required,
        unit=keys.unit and (known_unit(keys.unit) or keys.unit),
        minimum=keys.minimum,
        maximum=keys.maximum,
        example=keys.example,
        categories=categories_of(keys.categories),
        codes=analyte.codes if analyte and keys.codes is None else codes_of(keys.codes or []),
        lookback_days=keys.lookback_days,
        direction=keys.direction,
        keep=keys.keep,
    )
    return feature if keys.analyte is None else with_analyte(feature, keys.analyte, contested)


def _outcome(keys: OutcomeKeys) -> Outcome:
    classes = categories_of(keys.classes)
    task = keys.task or (TaskKind.SEVERAL_CLASSES if len(classes) > 2 else TaskKind.TWO_CLASSES)
    return Outcome(
        keys.column,
        task,
        label=keys.label or "",
        aliases=tuple(keys.aliases),
        classes=TASKS[task].ordered(classes, keys.event),
        healthy_class=keys.healthy_class,
        unit=keys.unit and (known_unit(keys.unit) or keys.unit),
        minimum=keys.minimum,
        maximum=keys.maximum,
        direction=keys.direction,
        horizon=keys.horizon,
    )
