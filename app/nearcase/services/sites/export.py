"""A site's labelled cases as a file. Each page is a use case of its own, so it is audited before it is sent,
no transaction waits for a slow reader, and an erasure or a revoked key holds from the next page on.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.labelled_cases import START, LabelledCases, Place
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.scoring.records import Records
from nearcase.tabular.export import SampleTable, SampleWorkbook, check_fits_a_sheet

T = TypeVar("T")
Format = Literal["csv", "xlsx"]
Source = Literal["scores", "samples"]


class UnreadableCases(InvalidInput):
    """A file has no place to say what it lacks, so the steward is told first."""

    def __init__(self, count: int) -> None:
        self.finding = (
            f"The table would lack {count:,} of the site's scored cases, since the active version cannot "
            "take the values or the outcome that an earlier one stored."
        )
        super().__init__(f"{self.finding} To export the others, add skip_unreadable=true.")


@use_case(Role.STEWARD)
async def export(
    context: Context, model: str, kind: Format, only: Source | None = None, *, skip_unreadable: bool = False
) -> Prepared[AsyncIterator[bytes]]:
    """The file's bytes as they are made. Whatever can be refused is refused before the first."""
    version, scope = active_version(context.snapshot, model), context.scope(model)
    library, memory_version = context.runtime.library, context.site.memories[model].version

    def prepare() -> _Export:
        bundle = library.bundle(model, version)
        cases = LabelledCases(
            library, scope, memory_version, bundle, scored=only != "samples", uploaded=only != "scores"
        )
        if cases.prevalence is not None and only is None:
            complaint = (
                "this site's samples are a case-control sample, which would bias a table of its scored "
                f"patients. Ask for only=scores, or for only=samples and train with --prevalence "
                f"{cases.prevalence:g}."
            )
            raise InvalidInput.of(Problem(complaint, "only"))
        if not skip_unreadable and (count := cases.unreadable()):
            raise UnreadableCases(count)
        if kind == "xlsx":
            check_fits_a_sheet(cases.most())
        return _Export(context, model, cases, SampleTable(bundle.spec, context.runtime.settings.time_zone))

    prepared = await _aside(context, prepare)
    chunks = prepared.as_xlsx() if kind == "xlsx" else prepared.as_csv()
    return Prepared(chunks, context.audit(Action.EXPORT, model, detail=f"memory version {memory_version}"))


@dataclass(frozen=True)
class _Export:
    context: Context
    model: str
    cases: LabelledCases
    table: SampleTable

    async def as_csv(self) -> AsyncIterator[bytes]:
        yield self.table.csv_header()
        async for page in self._pages():
            yield await _aside(self.context, partial(self.table.csv_rows, page))

    async def as_xlsx(self) -> AsyncIterator[bytes]:
        with TemporaryDirectory(prefix="nearcase-") as folder:
            book = SampleWorkbook(self.table, Path(folder))
            try:
                async for page in self._pages():
                    await _aside(self.context, partial(book.add, page))
            finally:
                await _aside(self.context, book.close)
            for chunk in book.chunks():
                yield chunk

    async def _pages(self) -> AsyncIterator[list[Sample]]:
        place: Place | None = START
        while place:
            page, place = await _read_page(self.context, self.model, self.cases, place)
            yield page


@use_case(Role.STEWARD, rests_on=Basis.SCORES)
async def _read_page(
    context: Context, model: str, cases: LabelledCases, place: Place
) -> Prepared[tuple[list[Sample], Place | None]]:
    page, following = await _aside(context, partial(cases.page, place))
    samples = [one.sample for one in page]
    patients = dict.fromkeys(one.case.patient_id for one in samples if one.case.patient_id)
    records = context.audit(Action.EXPORT, model, *patients) if patients else Records()
    return Prepared((samples, following), records)


def _aside(context: Context, work: Callable[[], T]) -> Awaitable[T]:
    """The work's result. A site's exports take turns with each other, and not with its uploads."""
    return context.runtime.run_long(f"exports of {context.site.name}", work)
