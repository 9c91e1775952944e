"""Scoring a whole table, and its results."""

from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Literal

from fastapi import Request, Response

from nearcase.domain.access import digest_of
from nearcase.domain.reading import CaseReader
from nearcase.features.access.viewer import SignedIn
from nearcase.features.scores.table_results import kept_results, score_and_keep
from nearcase.runtime.console.forms import read_file_form
from nearcase.runtime.console.frame import OF_MODEL, link, page, page_router, see
from nearcase.runtime.console.page_terms import in_page_terms
from nearcase.runtime.http.responses import download_headers, template_download
from nearcase.tabular.cases import TableCases, read_cases
from nearcase.tabular.files.table import read_table
from nearcase.tabular.results import results_file

router = page_router(OF_MODEL)
Kind = Literal["csv", "xlsx"]


@router.get("/table")
async def show_the_table_form(viewer: SignedIn, request: Request) -> Response:
    return await page(request, "scores/table.html", in_page_terms=in_page_terms)


@router.get("/table/template")
async def download_a_template_to_score(viewer: SignedIn, format: Kind = "xlsx") -> Response:
    return template_download(viewer.view.bundle, format, with_outcome=False)


@router.post("/table")
async def score_a_table(viewer: SignedIn, request: Request) -> Response:
    context = viewer.context
    fields, file = await read_file_form(
        request, partial(show_the_table_form, viewer, request), context.limits.table_bytes
    )
    encoding = fields.get("encoding") or None

    def read(reader: CaseReader, carry_forward: bool) -> TableCases:
        most = min(reader.limits.batch_cases, reader.limits.table_rows)
        return read_cases(
            read_table(file.data, encoding, replace(reader.limits, table_rows=most)), reader, carry_forward
        )

    # The same file from the same page has the same name, so a second click scores nobody twice.
    content = await context.run_short(lambda: sha256(file.data).hexdigest())
    name = digest_of(repr((fields.get("once"), encoding, content)))
    await score_and_keep(context, viewer.model, read, name)
    return see(link(viewer.model, f"table/results/{name}"))


@router.get("/table/results/{name}")
async def show_the_results(viewer: SignedIn, request: Request, name: str) -> Response:
    results = await kept_results(viewer.context, viewer.model, name, whole=False)
    return await page(
        request, "scores/table_results.html", results=results, name=name, in_page_terms=in_page_terms
    )


@router.get("/table/results/{name}/file")
async def download_the_results(viewer: SignedIn, name: str, format: Kind = "xlsx") -> Response:
    results = await kept_results(viewer.context, viewer.model, name, whole=True)
    data = await viewer.context.run_long(lambda: results_file(results.header, results.rows, format))
    return Response(data, headers=download_headers(f"{viewer.model}-results", format))
