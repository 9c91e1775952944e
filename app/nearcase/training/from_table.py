"""From a table to what training needs. The commands and the Python interface both start here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.limits import Limits
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.specs.roles import Roles
from nearcase.specs.training_spec import spec_for
from nearcase.tabular.cases import read_samples
from nearcase.tabular.cells.numbers import is_missing
from nearcase.tabular.files.table import Table


@dataclass(frozen=True)
class TrainingTable:
    spec: Spec
    cohort: Cohort
    row_numbers: Sequence[int]
    # Each row's site, which is "" where unknown. Empty if no site column was named.
    sites: Sequence[str]
    # These point to the written spec, so only a command that writes one shows them.
    proposals: tuple[Notice, ...]


def training_table(
    table: Table,
    roles: Roles,
    spec_source: bytes | None,
    limits: Limits,
    tell: Callable[[Iterable[Notice]], None],
) -> TrainingTable:
    """The table's spec and samples. `tell` is given what was left out on the way."""
    spec, notes = spec_for(table, roles, spec_source)
    proposals = tuple(note for note in notes if note.code == "catalogue_match")
    tell(note for note in notes if note not in proposals)
    read = read_samples(table, CaseReader(spec, limits=limits), training=True, site=roles.site)
    # Inference has already said why it left each column out.
    tell(warning for warning in read.warnings if spec_source is not None or warning.code != "ignored_columns")
    sites = ["" if is_missing(each) else each for each in read.sites or ()]
    return TrainingTable(spec, Cohort.of(spec, read.samples), read.row_numbers, sites, proposals)
