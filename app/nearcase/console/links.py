"""The console's addresses."""

from urllib.parse import quote, urlencode

from fastapi.responses import RedirectResponse

HOME = "/console/"
OF_MODEL = HOME + "models/{model}"


def link(model: str, page: str, **query: object) -> str:
    """A page's address. A patient goes in the query, where nothing takes slashes and dots for a path."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{OF_MODEL.format(model=quote(model))}/{page}" + (f"?{urlencode(given)}" if given else "")


def see(address: str) -> RedirectResponse:
    """A redirect that the browser follows with a GET, so that a reload posts nothing again."""
    return RedirectResponse(address, 303)
