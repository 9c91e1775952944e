"""The console's routes, a file for each group of pages."""

from nearcase.console.pages import entrance, models, patients, scoring

# The entrance ends with a route that takes any address, so it comes last.
ROUTERS = (patients.router, scoring.router, models.router, entrance.router)
