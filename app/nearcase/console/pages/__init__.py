"""The console's routes, a file for each group of pages."""

from nearcase.console.pages import (
    audit,
    codes,
    entrance,
    identifiers,
    model,
    onboarding,
    outcomes,
    patients,
    samples,
    scoring,
    tables,
    tiers,
)

_GROUPS = patients, scoring, tables, outcomes, model, tiers, onboarding, samples, identifiers, audit, codes
# The entrance ends with a route that takes any address, so it comes last.
ROUTERS = tuple(group.router for group in (*_GROUPS, entrance))
