"""What a command's flags say of a table's columns, and how that joins what a spec file says."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearcase.domain.cases.values import choice_key
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import fold, listed
from nearcase.domain.spec import Spec, TaskKind
from nearcase.specs.keys import CategoryKeys, Place, SpecKeys
from nearcase.specs.loading import read_keys
from nearcase.specs.start import check_same_outcome, take_outcome
from nearcase.tabular.columns import split_unit
from nearcase.tabular.files.table import Table


@dataclass(frozen=True)
class Roles:
    """Each field is the flag of that name."""

    outcome: str
    event: str | None = None
    site: str | None = None
    patient: str | None = None
    ignore: Sequence[str] = ()
    time: str | None = None
    horizon: str | None = None
    time_unit: str | None = None
    competing: Sequence[str] = ()
    censored: Sequence[str] = ()

    def overrules(self, place: Place) -> bool:
        """Whether a flag says what this key of a spec would."""
        match place:
            case ["outcome", "event" | "censored" | "competing"]:
                return bool(self.event or self.censored or self.competing)
            case ["outcome", "time_column"]:
                return bool(self.time)
            case ["outcome", "time_unit"]:
                return bool(self.time_unit)
            case ["features", name, _]:
                named = filter(None, [*self.ignore, self.time, self.site, self.patient])
                return any(fold(name) in (fold(each), fold(split_unit(each)[0])) for each in named)
        return False


class Headers:
    """Finds a table's columns by name, with or without the unit in their headers."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._positions = {fold(split_unit(header)[0]): at for at, header in enumerate(table.header)}
        self._positions |= {fold(header): at for at, header in enumerate(table.header)}

    def find(self, *names: str | None) -> int | None:
        """The position of the column with the first of these names that any has."""
        keys = (fold(name) for name in names if name)
        return next((self._positions[key] for key in keys if key in self._positions), None)

    def position(self, name: str) -> int:
        """Raises InvalidInput, with the nearest name, if there is no such column."""
        found = self.find(name)
        return self._table.position(name) if found is None else found


def stated_keys(table: Table, roles: Roles, spec_source: bytes | None, start: Spec | None = None) -> SpecKeys:
    """The spec file's keys, if there is one, over a start's outcome, and with the flags written over both."""
    keys = SpecKeys() if spec_source is None else read_keys(spec_source, roles.overrules)
    headers = Headers(table)
    _check_distinct(roles, headers)
    if both := sorted(set(map(fold, keys.ignore)) & set(map(fold, keys.features))):
        raise InvalidInput(f"The spec has {listed(both)} both in ignore and as a feature. Remove one.")
    if start:
        _take_from(start, keys, roles, headers)
    if roles.patient:
        keys.patient = table.header[headers.position(roles.patient)]
    outcome = keys.outcome
    if roles.time:
        outcome.task, outcome.time_column = TaskKind.TIME_TO_EVENT, roles.time
        outcome.unit = outcome.minimum = outcome.maximum = None
    if not outcome.time_column and (roles.time_unit or roles.competing or roles.censored):
        raise InvalidInput(
            "--time-unit, --censored and --competing need --time, the column of follow-up times."
        )
    outcome.horizon = outcome.horizon if roles.horizon is None else roles.horizon
    outcome.time_unit = roles.time_unit or outcome.time_unit
    outcome.competing = list(roles.competing) or outcome.competing
    outcome.censored = list(roles.censored) or outcome.censored
    if start:
        check_same_outcome(start.outcome, outcome, roles.outcome, roles.event)
        # A table may have a competing event, or a word for censored, that the start does not know.
        known = {choice_key(name) for own, each in outcome.classes.items() for name in (own, *each.aliases)}
        endings = [*outcome.competing, *outcome.censored]
        outcome.classes |= {name: CategoryKeys() for name in endings if choice_key(name) not in known}
    taken = {headers.find(outcome.time_column), headers.find(roles.patient)} - {None}
    keys.ignore = [name for name in keys.ignore if headers.find(name) not in taken]
    keys.ignore += [
        name if fold(name) in table.repeated else table.header[headers.position(name)]
        for name in roles.ignore
    ]
    return keys


def _take_from(start: Spec, keys: SpecKeys, roles: Roles, headers: Headers) -> None:
    time, unit = roles.time or keys.outcome.time_column, keys.outcome.time_unit
    take_outcome(keys, start)
    if time and fold(time) != fold(start.outcome.time_column or ""):
        # The start's unit of time is that of its own column.
        keys.outcome.time_unit = unit
    if not keys.patient and headers.find(start.patient_column) is not None:
        keys.patient = start.patient_column


def _check_distinct(roles: Roles, headers: Headers) -> None:
    named = [("--outcome", roles.outcome), ("--site", roles.site), ("--patient", roles.patient)]
    named += [("--time", roles.time), *(("--ignore", name) for name in roles.ignore)]
    flags: dict[int | None, str] = {}
    for flag, name in named:
        position = headers.find(name)
        if position is not None and (first := flags.setdefault(position, flag)) != flag:
            raise InvalidInput(f"{flag} and {first} name the same column. Give each its own.")
