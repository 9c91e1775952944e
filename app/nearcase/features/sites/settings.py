"""Sites, as an operator manages them from the command line while servers run."""

from dataclasses import replace

from nearcase.domain.access import Role
from nearcase.domain.limits import check_name
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit_at
from nearcase.features.sites import queries
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.ADMIN)
async def add_site(work: UnitOfWork, name: str) -> bool:
    """Whether the site is new."""
    return ensure_site(work, name)


def ensure_site(work: UnitOfWork, name: str) -> bool:
    """Whether the site is new, in which case the work adds it."""
    if is_new := check_name("site", name) not in work.snapshot.sites:
        work.write(queries.add, name)
        work.invalidate_snapshot()
    return is_new


@use_case(Role.ADMIN)
async def set_patient_id_system(work: UnitOfWork, site: str, system: str | None) -> None:
    work.write(queries.set_patient_id_system, work.snapshot.site_named(site).name, system)
    work.invalidate_snapshot()
    audit_at(work, site, Action.CONFIGURE_SITE, f"patient id system: {system or 'Patient.id'}")


@use_case(Role.ADMIN)
async def set_problem_lists(work: UnitOfWork, site: str, *, are_complete: bool) -> None:
    terms = replace(work.snapshot.site_named(site).terms, has_complete_problem_lists=are_complete)
    work.write(queries.set_terms, site, terms)
    work.invalidate_snapshot()
    audit_at(
        work, site, Action.CONFIGURE_SITE, f"problem lists: {'complete' if are_complete else 'incomplete'}"
    )


def reroute(work: UnitOfWork, site: str) -> None:
    """Has the site's work under way run again, since this work changes who is told of its scores."""
    work.write(queries.raise_routing_revision, site)
    work.invalidate_snapshot()
