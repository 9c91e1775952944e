"""The console's addresses."""

from urllib.parse import quote, urlencode

from fastapi.responses import RedirectResponse

HOME = "/console/"
OF_MODEL = HOME + "models/{model}"


def link(model: str, page: str, **query: object) -> str:
    """A patient is named in the query, where no browser or proxy takes its slashes and dots for a path."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{OF_MODEL.format(model=quote(model))}/{page}" + (f"?{urlencode(given)}" if given else "")


def see(address: str) -> RedirectResponse:
    """The browser follows with a GET, so a reload posts nothing again."""
    return RedirectResponse(address, 303)
