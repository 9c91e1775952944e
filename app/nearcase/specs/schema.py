"""The keys that a spec file may hold. docs/spec.md describes each."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from nearcase.domain.cases.values import LARGEST_NUMBER
from nearcase.domain.matching import LONGEST_NAME, fold
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.domain.spec import LOINC, SNOMED, Category, Code, Direction, Feature, Kind, TaskKind
from nearcase.domain.spec.catalogue import CATALOGUE
from nearcase.specs.analytes import catalogue_names

CODE_SYSTEMS = {"loinc": LOINC, "snomed": SNOMED}


def _printable(name: str) -> str:
    if not fold(name) or "\x00" in name:
        raise ValueError("a name cannot be blank or hold a NUL character")
    return name


def _coded(token: str) -> str:
    system, _, code = token.partition("|")
    if not code or (system not in CODE_SYSTEMS and ":" not in system):
        raise ValueError('write a code as "loinc|2093-3", "snomed|44054006" or "SYSTEM-URI|CODE"')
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

    def with_defaults(self, defaults: Mapping[str, object]) -> Self:
        """A copy with the defaults filled in for the keys that the file leaves out."""
        return self.model_copy(update={key: defaults[key] for key in defaults.keys() - self.model_fields_set})


class FeatureKeys(_ColumnKeys):
    kind: Kind | None = Field(None, strict=False)
    analyte: str | None = None
    required: bool = False
    keep: bool = False
    example: Number | None = None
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

    def names(self) -> list[str]:
        return [self.column, self.label or self.column, *self.aliases]


class TierKeys(_Section):
    low_below: float = TierCutoffs.low_below
    high_above: float = TierCutoffs.high_above


class SpecKeys(_Section):
    title: str = ""
    description: str = ""
    tiers: TierKeys = TierKeys()
    outcome: OutcomeKeys = OutcomeKeys()
    features: dict[Name, FeatureKeys] = {}


ALL_KEYS = {key for section in (SpecKeys, TierKeys, OutcomeKeys, FeatureKeys) for key in section.model_fields}


def codes_of(tokens: list[str]) -> tuple[Code, ...]:
    pairs = (token.split("|", 1) for token in tokens)
    return tuple(Code(CODE_SYSTEMS.get(system, system), code) for system, code in pairs)


def categories_of(keys: Categories) -> tuple[Category, ...]:
    return tuple(Category(name, tuple(own.aliases), codes_of(own.codes)) for name, own in keys.items())
