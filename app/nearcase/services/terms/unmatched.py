"""Counting and listing the codes that arrive in a site's records and match nothing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.spec import Code, Spec
from nearcase.domain.spec.codes import UnmatchedCode, with_groups
from nearcase.domain.spec.site_terms import SiteTerms
from nearcase.domain.spec.vocabulary import vocabularies_of
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection, Outdated
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration import unmatched
from nearcase.store.queries.scoring.records import Records
from nearcase.store.tables import Scope


def counting(scope: Scope, codes: Sequence[UnmatchedCode]) -> Callable[[Connection], None] | None:
    """The write that counts a record's codes, if it has any."""
    return partial(unmatched.count, scope=scope, codes=codes) if codes else None


async def count_refused(context: Context, model: str, codes: Sequence[UnmatchedCode]) -> None:
    """Counts the codes of a record that gave no score, and so has no commit of its own."""
    if write := counting(context.scope(model), codes):
        with suppress(Outdated):
            await context.runtime.writer.commit(context.snapshot.generation, Records(), write)


@use_case(Role.STEWARD)
async def unmatched_codes(context: Context, model: str) -> Prepared[list[UnmatchedCode]]:
    """Those that seem meant for a feature first, and then the commonest."""
    active = await context.active_model(model)
    counted = await context.read(unmatched.commonest, active.scope)
    listed = await context.run_short(
        lambda: still_unmatched(counted, active.spec, context.site.terms.of(model))
    )
    return Prepared(listed, context.audit(Action.READ_CODES, model))


def still_unmatched(counted: Sequence[UnmatchedCode], spec: Spec, terms: SiteTerms) -> list[UnmatchedCode]:
    """Without those that the site, or a later version, has since given a meaning."""
    known = [one for whole in vocabularies_of(spec, terms).values() for one in (whole, *whole.parts)]

    def is_mapped(one: UnmatchedCode) -> bool:
        codes = with_groups([Code(one.system, one.code)])
        readers = [each for each in known if each.is_coded_by(codes)]
        if one.kind == "answer":
            return any(
                not codes.isdisjoint(each.answers) for each in known if each.feature.name == one.feature
            )
        if one.kind == "unit":
            return any(one.unit.strip() in each.units for each in readers)
        return bool(readers) or terms.ignores(codes)

    return [one for one in counted if not is_mapped(one)]
