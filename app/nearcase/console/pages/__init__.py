"""The console's routes, a file for each group of pages."""

from nearcase.console.pages import entrance, evidence, patients, scores, uploads

# The entrance ends with a route that takes any address, so it comes last.
ROUTERS = (patients.router, scores.router, uploads.router, evidence.router, entrance.router)
