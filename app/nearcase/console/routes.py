"""Every route of the console."""

from nearcase.console.pages import entrance, evidence, patients, scores, uploads

# The entrance ends with a route that takes any address, so it comes last.
ROUTERS = (patients.router, scores.router, uploads.router, evidence.router, entrance.router)
