"""The console's routes, a file for each group of pages."""

from nearcase.console.pages import (
    audit,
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

# The entrance ends with a route that takes any address, so it comes last.
_GROUPS = patients, scoring, tables, outcomes, model, tiers, onboarding, samples, identifiers, audit, entrance
ROUTERS = tuple(group.router for group in _GROUPS)
