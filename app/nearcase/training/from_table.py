"""From a table to what training needs. The commands and the Python interface both start here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.limits import Limits
from nearcase.domain.matching import listed
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.inspection.findings import OpenQuestions
from nearcase.inspection.table import Inspection
from nearcase.specs.roles import Roles
from nearcase.tabular.cases import read_samples
from nearcase.tabular.cells.numbers import is_missing
from nearcase.tabular.files.table import Table
from nearcase.training.checks import is_enough


@dataclass(frozen=True)
class TrainingTable:
    spec: Spec
    # The spec as a file, with what inspection found as comments.
    written_spec: str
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
    start: Spec | None = None,
) -> TrainingTable:
    """The table's spec and samples, or OpenQuestions. `tell` is given what was corrected or left out."""
    inspection = Inspection(table, roles, spec_source, start)
    draft = inspection.draft
    spec, notes = draft.finished()
    proposals = tuple(note for note in notes if note.code == "catalogue_match")
    tell([*(note for note in notes if note not in proposals), *inspection.notices()])
    if draft.lacking:
        message = f"The table lacks {listed(draft.lacking)}, which the starting model can do without."
        tell([Notice("columns_only_in_start", message)])
    ignored = [column.header for column in map(draft.find, draft.keys.ignore) if column]
    read = read_samples(
        table,
        CaseReader(spec, limits=limits),
        training=True,
        site=roles.site,
        unread=ignored,
        may_lack=draft.lacking,
    )
    cohort = Cohort.of(spec, read.samples)
    if is_enough(spec, cohort):
        inspection.look_for_leakage(spec, cohort)
    if inspection.questions:
        raise OpenQuestions(inspection.questions, inspection.written(draft.finished()[0]))
    # Inference has already said why it left each column out.
    tell(warning for warning in read.warnings if draft.lists_features or warning.code != "ignored_columns")
    sites = ["" if is_missing(each) else each for each in read.sites or ()]
    return TrainingTable(spec, inspection.written(spec), cohort, read.row_numbers, sites, proposals)
