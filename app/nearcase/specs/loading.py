"""Reading a spec from TOML: the keys that it may hold, as in docs/spec.md, and the spec that they make."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from nearcase.domain.cases.values import LARGEST_NUMBER
from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.matching import LONGEST_NAME, fold, misspelt, shown
from nearcase.domain.spec import (
    ICD10,
    LOINC,
    PATIENT_ID,
    SNOMED,
    Category,
    Code,
    Direction,
    Feature,
    Kind,
    Outcome,
    Spec,
    TaskKind,
    TierCutoffs,
)
from nearcase.domain.spec.catalogue import CATALOGUE
from nearcase.domain.spec.units import known_unit
from nearcase.domain.wording import sentence
from nearcase.specs.analytes import analyte_named, catalogue_names, with_analyte
from nearcase.specs.rules import check_spec
from nearcase.tabular.files.text import decode
from nearcase.tasks import TASKS

CODE_SYSTEMS = {"loinc": LOINC, "snomed": SNOMED, "icd10": ICD10}
_CODE_FORMS = 'write a code as "loinc|2093-3", "snomed|44054006", "icd10|E11" or "SYSTEM-URI|CODE"'
LARGEST_SPEC = 1_000_000
MOST_EXAMPLES = 100
_MOST_DOTS = 200


def _printable(name: str) -> str:
    if not fold(name) or "\x00" in name:
        raise ValueError("a name cannot be blank or hold a NUL character")
    return name


def _coded(token: str) -> str:
    system, _, code = token.partition("|")
    if not code or (system not in CODE_SYSTEMS and ":" not in system):
        raise ValueError(_CODE_FORMS)
    return token


def _as_text(name: object) -> object:
    """A whole number as text, since people write the classes 0 and 1 without quotes."""
    return str(name) if type(name) is int else name


def _as_table(categories: object) -> object:
    """A plain list of names as a table of categories without aliases or codes."""
    if isinstance(categories, list) and all(type(name) in (str, int) for name in categories):
        return {str(name): {} for name in categories}
    return categories


Name = Annotated[str, BeforeValidator(_as_text), Field(max_length=LONGEST_NAME), AfterValidator(_printable)]
Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
CodeToken = Annotated[str, AfterValidator(_coded)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class CategoryKeys(_Section):
    aliases: list[Name] = []
    codes: list[CodeToken] = []


Categories = Annotated[dict[Name, CategoryKeys], BeforeValidator(_as_table)]


class _ColumnKeys(_Section):
    label: Name | None = None
    aliases: list[Name] = []
    unit: Name | None = None
    minimum: Number | None = None
    maximum: Number | None = None
    direction: Direction | None = Field(None, strict=False)
    missing: list[Number | Annotated[str, Field(max_length=LONGEST_NAME)]] = []

    def with_defaults(self, defaults: Mapping[str, object]) -> Self:
        """A copy with the defaults filled in for the keys that the file leaves out."""
        return self.model_copy(update={key: defaults[key] for key in defaults.keys() - self.model_fields_set})


class FeatureKeys(_ColumnKeys):
    kind: Kind | None = Field(None, strict=False)
    analyte: str | None = None
    required: bool = False
    keep: bool = False
    whole: bool = False
    informative_absence: bool = False
    example: Number | None = None
    assume: object = None
    categories: Categories = {}
    codes: list[CodeToken] | None = None
    lookback_days: int = Field(Feature.lookback_days, ge=1, le=50_000)

    def names(self, own: str) -> list[str]:
        """Every name that the feature's column might have, the surest first."""
        known = catalogue_names(self.analyte) if self.analyte and self.analyte in CATALOGUE else ()
        return [own, self.label or own, *self.aliases, *known]


class OutcomeKeys(_ColumnKeys):
    column: Name = "outcome"
    task: TaskKind | None = Field(None, strict=False)
    classes: Categories = {}
    event: Name | None = None
    healthy_class: Name | None = None
    horizon: str | None = None
    time_column: Name | None = None
    time_unit: str | None = None
    competing: list[Name] = []

    def names(self) -> list[str]:
        return [self.column, self.label or self.column, *self.aliases]


class TierKeys(_Section):
    low_below: float = TierCutoffs.low_below
    high_above: float = TierCutoffs.high_above


class ExampleKeys(_Section):
    features: dict[str, object]
    risk: float = Field(ge=0, le=1)


class EquationKeys(_Section):
    risk: str
    source: str = ""
    let: dict[Name, str | Number] = {}
    examples: list[ExampleKeys] = Field([], max_length=MOST_EXAMPLES)


class SpecKeys(_Section):
    title: str = ""
    description: str = ""
    patient: Name | None = None
    ignore: list[Name] = []
    tiers: TierKeys = TierKeys()
    outcome: OutcomeKeys = OutcomeKeys()
    features: dict[Name, FeatureKeys] = {}
    equation: EquationKeys | None = None


_ALL_KEYS = {
    key
    for section in (SpecKeys, TierKeys, OutcomeKeys, FeatureKeys, EquationKeys, ExampleKeys)
    for key in section.model_fields
}


def _codes_of(tokens: list[str]) -> tuple[Code, ...]:
    return tuple(map(code_of, tokens))


def code_of(token: str) -> Code:
    """The code that "SYSTEM|CODE" names. The system may be a short name, or empty if records state none."""
    system, _, code = token.partition("|")
    if not code.strip():
        raise InvalidInput(sentence(f"{_CODE_FORMS}."))
    return Code(CODE_SYSTEMS.get(system, system), code)


def _categories_of(keys: Categories) -> tuple[Category, ...]:
    return tuple(Category(name, tuple(own.aliases), _codes_of(own.codes)) for name, own in keys.items())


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
            if own.assume is not None and keys.equation is None:
                raise InvalidInput("only an equation assumes a value. A trained model estimates it.")
            features.append(_feature(name, own, contested))
        except InvalidInput as error:
            problems.append(Problem(error.message, f"features.{shown(name)}"))
    if problems:
        raise InvalidInput.of(*problems)
    tiers = TierCutoffs(keys.tiers.low_below, keys.tiers.high_above)
    patient = None if fold(keys.patient or PATIENT_ID) == fold(PATIENT_ID) else keys.patient
    spec = Spec(
        tuple(features), _outcome(keys.outcome), keys.title, keys.description, tiers, patient_column=patient
    )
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
        near = misspelt(path[-1], sorted(_ALL_KEYS - {path[-1]}))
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
        categories=_categories_of(keys.categories),
        codes=analyte.codes if analyte and keys.codes is None else _codes_of(keys.codes or []),
        lookback_days=keys.lookback_days,
        direction=keys.direction,
        keep=keys.keep,
        whole=keys.whole,
        informative_absence=keys.informative_absence,
        missing=tuple(keys.missing),
    )
    return feature if keys.analyte is None else with_analyte(feature, keys.analyte, contested)


def _outcome(keys: OutcomeKeys) -> Outcome:
    classes = _categories_of(keys.classes)
    by_classes = TaskKind.SEVERAL_CLASSES if len(classes) > 2 else TaskKind.TWO_CLASSES
    task = keys.task or (TaskKind.TIME_TO_EVENT if keys.time_column else by_classes)
    if keys.competing and not keys.time_column:
        raise InvalidInput.of(Problem("only an outcome with a time_column has any.", "outcome.competing"))
    return Outcome(
        keys.column,
        task,
        label=keys.label or "",
        aliases=tuple(keys.aliases),
        classes=TASKS[task].reader_type.order_classes(classes, keys.event, keys.competing),
        healthy_class=keys.healthy_class,
        unit=keys.unit and (known_unit(keys.unit) or keys.unit),
        minimum=keys.minimum,
        maximum=keys.maximum,
        direction=keys.direction,
        horizon=keys.horizon,
        time_column=keys.time_column,
        time_unit=keys.time_unit,
        missing=tuple(keys.missing),
    )
