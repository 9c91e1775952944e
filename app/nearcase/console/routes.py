"""Every route of the console."""

from nearcase.console import entrance, evidence, onboarding, patients, scores

# The entrance ends with a route that takes any address, so it comes last.
ROUTERS = (patients.router, scores.router, onboarding.router, evidence.router, entrance.router)
